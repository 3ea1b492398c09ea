"""Remove the rain from photos, folders and videos.

With a folder as input or as OUT, the outputs keep their names, formats and relative paths.

examples:
  prrn derain photo.jpg -o out.jpg
  prrn derain holiday clip.mp4 -o dry --dehaze 0.5
  prrn derain photo.jpg -o out.jpg --strength 1.5 --mask sky.png
  prrn derain clip.mov -o trial.mp4 --start 1:30 --duration 5 --compare
"""

import argparse
import re
from fractions import Fraction
from pathlib import Path

from prrn_jax.cli.options import add_dehaze, add_overwrite, add_weights, positive
from prrn_jax.errors import UserError
from prrn_jax.media.files import is_video, printable
from prrn_jax.video.choices import CODECS, Choices


def _quality(text: str) -> int:
    if positive(text) > 100:
        raise argparse.ArgumentTypeError(f"expected 1 to 100, not {text!r}")
    return int(text)


def _time(text: str) -> Fraction:
    if not re.fullmatch(r"([0-9]+:){0,2}([0-9]+\.?[0-9]*|\.[0-9]+)s?", text):
        raise argparse.ArgumentTypeError(f"expected seconds, or a time such as 1:30.5, not {text!r}")
    parts = reversed(text.removesuffix("s").split(":"))
    return sum((Fraction(part) * 60**place for place, part in enumerate(parts)), Fraction(0))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="pictures, videos or folders")
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="a file name, or a folder")
    parser.add_argument("--strength", type=float, default=1.0, metavar="0..2", help="above 1 is bolder (default: 1)")
    parser.add_argument("--mask", type=Path, help="a picture of the same size, white where to derain")
    add_dehaze(parser)
    parser.add_argument("--compare", action="store_true", help="write before and after side by side")
    parser.add_argument("--removed", action="store_true", help="write what was taken out, four times as bright")
    parser.add_argument("--quality", type=_quality, metavar="1..100", help="of lossy formats (default: as the input's)")
    existing = parser.add_mutually_exclusive_group()
    add_overwrite(existing)
    existing.add_argument("--skip-existing", action="store_true", help="keep outputs that exist, and do the rest")
    add_weights(parser)
    video = parser.add_argument_group("video")
    video.add_argument("--codec", choices=CODECS, help="default: one that suits the input")
    video.add_argument("--start", type=_time, metavar="T", help="in seconds, or as 1:30")
    video.add_argument("--duration", type=_time, metavar="T")


def run(args: argparse.Namespace) -> int:
    """Derain, and print how many files went each way. Returns 1 if any failed."""
    from prrn_jax.infer.destinations import looks_like_media, plan_outputs

    if args.duration == 0:
        raise UserError("--duration must be more than 0.")
    plan = plan_outputs(
        args.inputs, args.output, codec=args.codec, overwrite=args.overwrite, skip_existing=args.skip_existing
    )
    if args.mask and any(
        target.exists() and target.samefile(args.mask) for _, target in plan.jobs if args.mask.exists()
    ):
        raise UserError(f"{args.mask} is an input, and inputs are never overwritten. Give another -o.")
    if (
        (args.codec or args.start or args.duration)
        and plan.jobs
        and not any(is_video(target) for _, target in plan.jobs)
    ):
        raise UserError("--codec, --start and --duration are for videos, and there is none. Leave them out.")

    from prrn_jax.infer.derainer import Controls, load
    from prrn_jax.infer.files import Wishes, derain_files
    from prrn_jax.media.masks import as_mask
    from prrn_jax.runtime import cache_compilations

    cache_compilations()
    derainer = load(args.weights, network=args.network)
    controls = derainer.check(Controls(args.strength, args.dehaze, as_mask(args.mask)))
    choices = Choices(args.codec, args.quality, args.start, args.duration)
    jobs = derain_files(derainer, plan.jobs, Wishes(controls, choices, args.compare, args.removed, args.overwrite))
    failed, dry = sum(job.failure is not None for job in jobs), sum(job.dry and not job.failure for job in jobs)
    summary = [f"{len(jobs) - failed} derained, {plan.skipped} skipped, {failed} failed"]
    summary += [f"{dry} found dry"] if dry else []
    summary += [f"passed over {len(plan.passed_over)} other file(s)"] if plan.passed_over else []
    print("; ".join(summary))
    for path in filter(looks_like_media, plan.passed_over):
        print(f"passed over {printable(path)}: its format is not read")
    return int(failed > 0)
