"""Turn rainy clips into real pairs and rain layers, with a sheet to judge them by.

DIR gets input/, target/, layers/ and sheet.png. `prrn train` reads it as data.clips_dir.

examples:
  prrn lift storm.mp4 -o lifted
  prrn lift clips -o lifted --frames 100
"""

import argparse
from pathlib import Path

from prrn_jax.cli.options import positive
from prrn_jax.media.files import printable
from prrn_jax.media.writing import locked, refuse_existing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("clips", type=Path, nargs="+", metavar="CLIP", help="videos, or folders of videos or frames")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--frames", type=positive, help="pairs from each clip (default: 60)")


def run(args: argparse.Namespace) -> None:
    """Write the folder, and print what each clip gave."""
    from prrn_jax.lift.folder import CONTENTS, FRAMES, lift_into
    from prrn_jax.video.clips import list_clips

    clips = list(dict.fromkeys(clip for path in args.clips for clip in list_clips(path)))
    with locked(args.output):
        refuse_existing((args.output / name for name in CONTENTS), "Give a new folder as -o.")
        written = lift_into(args.output, clips, args.frames or FRAMES)
    for clip, count in written.items():
        print(f"{printable(clip.path)}: {count} pairs")
    print(f"{len(written)} of {len(clips)} clips have usable rain. Judge it by {printable(args.output / 'sheet.png')}.")
