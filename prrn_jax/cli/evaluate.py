"""Score weights and other methods' outputs on every benchmark found, and write a report.

An interrupted evaluation goes on where it stopped when run again.

examples:
  prrn evaluate benchmarks --weights runs/t --weights runs/s -o report
  prrn evaluate benchmarks --weights Ours=runs/s --method PReNet=prenet.onnx --published scores.csv -o report
  prrn evaluate --set mine=photos --clip storm=storm.mp4 -o report
"""

import argparse
import logging
from pathlib import Path

from prrn_jax.cli.options import NETWORK_HELP, add_dehaze, add_overwrite
from prrn_jax.errors import UserError
from prrn_jax.media.files import named_path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("data_dir", type=Path, nargs="?", help="where the benchmarks were unpacked")
    repeated = {
        "--set": ("NAME=DIR", "a benchmark by name, a paired or masked set, or a folder of rainy pictures"),
        "--clip": ("NAME=CLIP", "a video or a folder of frames, which weights derain with each frame's neighbours"),
        "--weights": (
            "[NAME=]W",
            "a weights file, a run's folder or `shipped` (the default if there is no --method)",
        ),
        "--network": ("FILE.py:CLASS", NETWORK_HELP),
        "--method": ("NAME=DIR|NAME=MODEL.onnx", "another method's outputs, in a subfolder for each set, or its model"),
        "--figure": ("[SET/]PICTURE[@X,Y]", "a picture for the figure, and the centre of its inset"),
    }
    for flag, (metavar, text) in repeated.items():
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")
    parser.add_argument("--published", type=Path, metavar="CSV", help="quoted scores: method,set,brisque,entropy,...")
    add_dehaze(parser)
    parser.add_argument("--metrics", help="a list with commas (default: all that a set allows)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="REPORT_DIR")
    add_overwrite(parser)


def _named(flag: str, entries: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for entry in entries:
        name, folder = named_path(flag, entry)
        if name in named:
            raise UserError(f"{flag} {name} is given twice. Give each a name of its own.")
        named[name] = Path(folder)
    return named


def run(args: argparse.Namespace) -> int:
    """Write the report. Returns 1 if any picture was unreadable."""
    from prrn_jax.evaluate.figure import choose
    from prrn_jax.evaluate.methods import Method, Outputs, models
    from prrn_jax.evaluate.onnx_method import OnnxModel
    from prrn_jax.evaluate.published import read_published
    from prrn_jax.evaluate.report import Extras, evaluate
    from prrn_jax.evaluate.scorer import Scorer, parse_metrics
    from prrn_jax.evaluate.sets import find_sets, open_clips
    from prrn_jax.evaluate.summary import protocol
    from prrn_jax.metrics.scores import PSNR_CAP
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    sets = find_sets(args.data_dir, _named("--set", args.set))
    for name, path in _named("--clip", args.clip).items():
        if any(name == other.name for other in sets):
            raise UserError(f"Two sets would be named {name}. Give the clip a name of its own.")
        sets += open_clips(name, path, args.output / ".scores")
    if args.published and args.published.resolve() == (args.output / "scores.csv").resolve():
        raise UserError(f"{args.published} is an input, and the report has a file of that name. Give another -o.")
    quoted = read_published(args.published, [test_set.name for test_set in sets]) if args.published else {}
    weights = args.weights or ([] if args.method else ["shipped"])
    methods: list[Method] = [model.attached(sets) for model in models(weights, args.dehaze, args.network)]
    for name, path in _named("--method", args.method).items():
        is_model = path.is_file() or path.suffix.lower() == ".onnx"
        methods.append(OnnxModel(name, path) if is_model else Outputs(name, path).attached(sets))
    summaries = evaluate(
        sets,
        methods,
        Scorer(parse_metrics(args.metrics) if args.metrics else None, psnr_cap=PSNR_CAP),
        args.output,
        protocol=protocol(psnr_cap=PSNR_CAP, dehaze=args.dehaze),
        extras=Extras(quoted, choose(args.figure, sets)),
        overwrite=args.overwrite,
    )
    log.info("The report is %s.", args.output / "report.html")
    return int(any(summary["unreadable"] for summary in summaries.values()))
