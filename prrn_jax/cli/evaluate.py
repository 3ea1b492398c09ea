"""Score weights and other methods' outputs on every benchmark found, and write a report.

An interrupted evaluation goes on where it stopped when run again.

examples:
  prrn evaluate benchmarks --weights runs/t --weights runs/s -o report
  prrn evaluate --set mine=photos --method PReNet=prenet_outputs -o report
"""

import argparse
import logging
from pathlib import Path

from prrn_jax.cli.options import NETWORK_HELP, add_dehaze, add_overwrite
from prrn_jax.errors import UserError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("data_dir", type=Path, nargs="?", help="where the benchmarks were unpacked")
    repeated = {
        "--set": ("NAME=DIR", "a benchmark by name, a paired set, or a folder of rainy pictures"),
        "--weights": (
            "W",
            "a weights file, a run's folder or `shipped` (the default if there is no --method)",
        ),
        "--network": ("FILE.py:CLASS", NETWORK_HELP),
        "--method": ("NAME=DIR", "another method's outputs, in a subfolder for each set"),
    }
    for flag, (metavar, text) in repeated.items():
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")
    add_dehaze(parser)
    parser.add_argument("--metrics", help="a list with commas, as for `prrn score` (default: all)")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="REPORT_DIR")
    add_overwrite(parser)


def _named(flag: str, entries: list[str]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for entry in entries:
        # A name or a path may itself hold "=": the split is the first that leaves a folder.
        splits = [(entry[:at], entry[at + 1 :]) for at in range(1, len(entry) - 1) if entry[at] == "="]
        if not splits:
            raise UserError(f"{flag} takes NAME=DIR, not {entry!r}.")
        name, folder = next((split for split in splits if Path(split[1]).expanduser().is_dir()), splits[0])
        if name in named:
            raise UserError(f"{flag} {name} is given twice. Give each a name of its own.")
        named[name] = Path(folder).expanduser()
    return named


def run(args: argparse.Namespace) -> int:
    """Write the report. Returns 1 if any picture was unreadable."""
    from prrn_jax.evaluate.methods import Method, Outputs, models
    from prrn_jax.evaluate.report import evaluate
    from prrn_jax.evaluate.scorer import METRICS, Scorer, parse_metrics
    from prrn_jax.evaluate.sets import find_sets
    from prrn_jax.evaluate.summary import protocol
    from prrn_jax.metrics.scores import PSNR_CAP
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    sets = find_sets(args.data_dir, _named("--set", args.set))
    others = [Outputs(name, folder) for name, folder in _named("--method", args.method).items()]
    for other in others:
        other.attach(sets)
    methods: list[Method] = [
        *models(args.weights or ([] if others else ["shipped"]), args.dehaze, args.network),
        *others,
    ]
    scorer = Scorer(parse_metrics(args.metrics) if args.metrics else METRICS, psnr_cap=PSNR_CAP)
    note = protocol(psnr_cap=PSNR_CAP, dehaze=args.dehaze)
    summaries = evaluate(sets, methods, scorer, args.output, protocol=note, overwrite=args.overwrite)
    log.info("The report is %s.", args.output / "report.html")
    return int(any(summary["unreadable"] for summary in summaries.values()))
