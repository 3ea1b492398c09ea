"""Score any method's outputs, with or without ground truth.

examples:
  prrn score derained
  prrn score derained --reference norain --metrics psnr_y,ssim_y --json
"""

import argparse
import json
import logging
from pathlib import Path

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images, printable
from prrn_jax.media.pairing import match, require_same_size

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("images", type=Path, help="a folder of pictures, or one picture")
    parser.add_argument("--reference", type=Path, metavar="DIR", help="the ground truth, paired with them by name")
    parser.add_argument(
        "--metrics",
        help="any of psnr_y,ssim_y,psnr_rgb,ssim_rgb (the default with a reference), brisque,entropy (the default "
        "without), niqe and clipped",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")


def _pairs(images: Path, reference: Path | None) -> tuple[Path, list[tuple[Path, Path | None]]]:
    root = images.parent if images.is_file() else images
    paths = [images] if images.is_file() else list_images(images, skip=[reference] if reference else [])
    if reference is None or (images.is_file() and reference.is_file()):
        return root, [(path, reference) for path in paths]
    return root, list(
        match(
            paths,
            root,
            list_images(reference, skip=[images]),
            reference,
            spare_others=images.is_file(),
            many_to_one=True,
        )
    )


def run(args: argparse.Namespace) -> None:
    """Print each picture's scores and their means."""
    from prrn_jax.evaluate import tables
    from prrn_jax.evaluate.scorer import NEEDS, Known, Scorer, mean_of, parse_metrics
    from prrn_jax.media.images import read_rgb
    from prrn_jax.metrics.scores import FULL_REFERENCE, NO_REFERENCE

    metrics = parse_metrics(args.metrics) if args.metrics else list(FULL_REFERENCE if args.reference else NO_REFERENCE)
    if not args.reference and (needy := [name for name in metrics if name in FULL_REFERENCE]):
        raise UserError(f"{needy[0]} needs the ground truth. Add --reference DIR.")
    if needy := [name for name in metrics if name in NEEDS and name not in FULL_REFERENCE]:
        raise UserError(f"{needy[0]} needs {NEEDS[needy[0]]}, and the rainy pictures. Use `prrn evaluate`.")
    root, pairs = _pairs(args.images, args.reference)
    scorer, images = Scorer(metrics), {}
    with progress.bar("scoring", len(pairs)) as advance:
        for path, truth in pairs:
            picture, reference = read_rgb(path), None
            if truth:
                reference = read_rgb(truth)
                require_same_size(path, picture.shape, truth, reference.shape)
            images[printable(path.relative_to(root).as_posix())] = scorer(picture, Known(reference))
            advance()
    mean = {metric: mean_of(scores[metric] for scores in images.values()) for metric in metrics}
    for metric in metrics:
        if unscored := sum(scores[metric] is None for scores in images.values()):
            log.warning("%s: no score for %d of %d pictures, which are flat or tiny.", metric, unscored, len(images))
    if args.json:
        print(json.dumps({"mean": mean, "images": images}, indent=1))
        return
    named = [*images.items(), ("mean", mean)]
    rows = [
        ["image", *metrics],
        *([name, *(tables.number(scores[m], m) for m in metrics)] for name, scores in named),
    ]
    note = "8-bit pictures at their own size; Y is BT.601 luma on 16-235; BRISQUE as in its authors' MATLAB release."
    print(tables.as_text(tables.Table(str(args.images), rows, [note])))
