"""Measure how much real rain a model removes, on the frames of a rainy video.

A drop is in one frame only, so the median of a frame's six flow-aligned neighbours shows it without rain.

example: python tools/real_video.py ntu/rb2_Rain --weights runs/student-small
"""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

import prrn_jax
from prrn_jax.cli.main import guarded
from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images
from prrn_jax.media.images import read_rgb
from prrn_jax.runtime import cache_compilations

REACH = 3
# In grey levels:
RAIN = 6  # a pixel this much above the median is rain
DRY = 2  # one this close to it, with no rain within two pixels, is dry
SMOOTH = 12  # ground is smooth where the median varies less than this over 7x7 pixels


def grey(rgb: np.ndarray) -> np.ndarray:
    """Luma as float32."""
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def background(frames: Sequence[np.ndarray], index: int) -> np.ndarray:
    """The median of the neighbours of a grey frame, aligned with it; NaN where one of them doesn't reach."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    rows, columns = np.indices(frames[index].shape, np.float32)
    aligned = []
    for other in (*frames[index - REACH : index], *frames[index + 1 : index + REACH + 1]):
        shift = flow.calc(frames[index].astype(np.uint8), other.astype(np.uint8), None)
        x, y = columns + shift[..., 0], rows + shift[..., 1]
        seen = (x >= 0) & (y >= 0) & (x <= columns.max()) & (y <= rows.max())
        aligned.append(np.where(seen, cv2.remap(other, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE), np.nan))
    return np.median(aligned, axis=0)


def measure(
    frames: Sequence[np.ndarray], derain: Callable[[np.ndarray], np.ndarray], every: int = 1
) -> dict[str, float]:
    """The share of the rain's brightness removed on smooth ground, and the PSNR of dry pixels against the input.

    `darkening` is a control that no model changes: what lies as far below the median, as a share of the rain.
    Misalignment, reflections and ripples go both ways, so the higher it is, the more of them is counted as rain.
    """
    if len(frames) <= 2 * REACH or len({frame.shape for frame in frames}) > 1:
        raise UserError(f"The measure needs more than {2 * REACH} frames of one size. Give a folder with one clip.")
    greys = [grey(frame) for frame in frames]
    rain_total = removed = darker = dry_error = dry_pixels = 0.0
    for index in range(REACH, len(frames) - REACH, every):
        median = background(greys, index)
        excess, change = greys[index] - median, greys[index] - grey(derain(frames[index]))
        spread = cv2.morphologyEx(np.nan_to_num(median, nan=1e3), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
        rain = (excess > RAIN) & (spread < SMOOTH)
        dry = (np.abs(excess) < DRY) & (cv2.dilate((excess > RAIN).astype(np.uint8), np.ones((5, 5), np.uint8)) == 0)
        rain_total, removed = rain_total + float(excess[rain].sum()), removed + float(change[rain].sum())
        darker -= float(excess[(excess < -RAIN) & (spread < SMOOTH)].sum())
        dry_error, dry_pixels = dry_error + float((change[dry] ** 2).sum()), dry_pixels + int(dry.sum())
    if not rain_total or not dry_pixels:
        raise UserError("These frames show no rain on smooth ground, or no dry pixels, so there is nothing to measure.")
    return {
        "rain_removed": removed / rain_total,
        "dry_psnr": 10 * np.log10(255**2 / max(dry_error / dry_pixels, 1e-5)),
        "darkening": darker / rain_total,
    }


def main() -> None:
    """Print one clip's measures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frames", type=Path, help="a folder with one clip's frames")
    parser.add_argument("--weights", help="a weights file or a run's folder (default: the shipped weights)")
    parser.add_argument("--every", type=int, default=1, help="measure every Nth frame")
    args = parser.parse_args()
    cache_compilations()
    frames = [read_rgb(path) for path in list_images(args.frames)]
    print(json.dumps(measure(frames, prrn_jax.load(args.weights), args.every)))


if __name__ == "__main__":
    sys.exit(guarded(main))
