"""Measure how much real rain a model removes, on the frames of a rainy video.

A drop is in one frame only, so the median of a frame's six flow-aligned neighbours shows it without rain.

example: python tools/real_video.py ntu/rb2_Rain --weights runs/student-small
"""

import argparse
import json
import sys
from pathlib import Path

import prrn_jax
from prrn_jax.cli.main import guarded
from prrn_jax.cli.options import positive
from prrn_jax.errors import UserError
from prrn_jax.metrics.real_rain import clip_scores
from prrn_jax.runtime import cache_compilations
from prrn_jax.video.clips import list_clips


def main() -> None:
    """Print one clip's measures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frames", type=Path, help="a video, or a folder with one clip's frames")
    parser.add_argument("--weights", help="a weights file or a run's folder (default: the shipped weights)")
    parser.add_argument("--every", type=positive, default=1, help="measure every Nth frame")
    args = parser.parse_args()
    cache_compilations()
    clip, *others = list_clips(args.frames)
    if others:
        raise UserError(f"{args.frames} holds several clips. Give one.")
    frames, model = list(clip.frames()), prrn_jax.load(args.weights)
    print(json.dumps(clip_scores(frames, lambda index: model(frames[index]), args.every)))


if __name__ == "__main__":
    sys.exit(guarded(main))
