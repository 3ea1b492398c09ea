"""Write MPRain pairs as plain PNGs, and a contact sheet.

OUT gets input/ and target/, which `prrn train` reads as data.pairs_dir, and sheet.png.

examples:
  prrn synthesize photos -o pairs
  prrn synthesize photos -o pairs --recipe wide --target rain_free --count 500
"""

import argparse
import logging
from pathlib import Path
from typing import Any

from prrn_jax import progress
from prrn_jax.cli.options import positive
from prrn_jax.errors import UserError
from prrn_jax.media.writing import locked

log = logging.getLogger(__name__)
_ON_SHEET = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("clean_dir", type=Path, nargs="?", help="clean photos (default: 12 built-in scenes)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT")
    parser.add_argument("--recipe", choices=("paper", "wide", "streaks", "photo", "glass"), default="paper")
    parser.add_argument("--target", choices=("clean", "rain_free"), default="clean", help="rain_free keeps the haze")
    parser.add_argument("--count", type=positive, help="pairs in all (default: one for each photo)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--depth-model", default="", help="an ONNX file or Hugging Face name")
    parser.add_argument("--max-side", type=positive, default=1024, help="larger photos are reduced (default: 1024)")


def run(args: argparse.Namespace) -> None:
    """Write the pairs into a folder that has none."""
    with locked(args.output):
        if any((args.output / name).exists() for name in ("input", "target", "sheet.png")):
            raise UserError(f"{args.output} already holds pairs. Give a new folder.")
        _synthesize(args)


def _synthesize(args: argparse.Namespace) -> None:
    from collections import Counter

    from prrn_jax.datasets.clean import list_photos, list_scenes, rain_on, share_out
    from prrn_jax.degrade import RECIPES
    from prrn_jax.degrade.haze import luminance_ratio
    from prrn_jax.media.images import Picture, UnreadableError, write_picture
    from prrn_jax.media.sheets import contact_sheet
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    if args.clean_dir:
        sources = list_photos(args.clean_dir, depth_model=args.depth_model)
    else:
        log.info("No photos were given, so these are built-in stand-in scenes.")
        sources = list_scenes(range(_ON_SHEET))
    total = args.count or len(sources)
    shown: list[Any] = []
    on_sheet: list[Path] = []
    ratios: list[float] = []
    settings = {"seed": args.seed % 2**32, "max_side": args.max_side}
    with progress.bar("synthesizing", total) as advance:
        for number, (source, count) in enumerate(share_out(sources, total)):
            try:
                for index, sample in enumerate(rain_on(source, RECIPES[args.recipe], count=count, **settings)):
                    pair: Any = sample.rainy, getattr(sample, args.target)
                    name = f"{number:05d}-{Path(source.name).stem[:40]}-{index}.png"
                    for folder, pixels in zip(("input", "target"), pair, strict=True):
                        write_picture(args.output / folder / name, Picture(pixels), like=source.files)
                    if len(ratios) < _ON_SHEET:
                        shown += pair
                        on_sheet += source.files
                    ratios.append(luminance_ratio(sample.rainy, sample.clean))
                    advance()
            except UnreadableError as error:
                log.warning("Skipped. %s", error)
    if not ratios:
        raise UserError(f"None of the pictures in {args.clean_dir} can be read.")
    sheet = contact_sheet([shown[start : start + 6] for start in range(0, len(shown), 6)], cell=320)
    write_picture(args.output / "sheet.png", Picture(sheet), like=on_sheet)
    depth = ", ".join(f"{kind} for {n}" for kind, n in Counter(source.depth_source for source in sources).items())
    print(f"{len(ratios)} pairs in {args.output}; depth: {depth}; luminance ratio {sum(ratios) / len(ratios):.2f}")
