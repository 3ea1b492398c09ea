"""Remove the rain from photos, folders and videos.

With a folder as input or as OUT, the outputs keep their names, formats and relative paths.

examples:
  prrn derain photo.jpg -o out.jpg
  prrn derain holiday clip.mp4 -o dry --dehaze 0.5
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import add_dehaze, add_overwrite, add_weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="pictures, videos or folders")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a file name, or a folder")
    add_weights(parser)
    add_dehaze(parser)
    parser.add_argument("--compare", action="store_true", help="write before and after side by side")
    existing = parser.add_mutually_exclusive_group()
    add_overwrite(existing)
    existing.add_argument("--skip-existing", action="store_true", help="keep outputs that exist, and do the rest")


def run(args: argparse.Namespace) -> int:
    """Derain, and print how many files went each way. Returns 1 if any failed."""
    from prrn_jax.infer.destinations import plan_outputs

    plan = plan_outputs(args.inputs, args.output, overwrite=args.overwrite, skip_existing=args.skip_existing)

    from prrn_jax.infer.derainer import load
    from prrn_jax.infer.files import derain_files
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    failed = derain_files(
        load(args.weights, network=args.network),
        plan.jobs,
        dehaze=args.dehaze,
        compare=args.compare,
        overwrite=args.overwrite,
    )
    summary = f"{len(plan.jobs) - failed} derained, {plan.skipped} skipped, {failed} failed"
    print(summary + (f"; passed over {plan.passed_over} other file(s)" if plan.passed_over else ""))
    return int(failed > 0)
