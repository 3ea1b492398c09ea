"""How much real rain is removed, where there is no ground truth: by masks of the streaks, or by a clip's other frames.

Pictures are 8-bit RGB, and levels are grey levels.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.media.flow import grey, in_view, places_in, warped
from prrn_jax.metrics.scores import PSNR_CAP, luma, psnr

REACH = 3  # frames each way
_RAIN = 6  # a pixel this much above the estimate is rain
_DRY = 2  # one this close to it, with no rain within two pixels, is dry
_SMOOTH = 12  # ground is smooth where the estimate varies less than this over 7x7 pixels


def _grown(mask: np.ndarray, reach: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)) > 0


def masked_scores(rainy: np.ndarray, output: np.ndarray, mask: np.ndarray) -> dict[str, Any]:
    """The share of the masked streaks' excess over their surroundings that has gone, and the PSNR of all else."""
    around = (~_grown(mask, 1)).astype(np.float64)
    weight = cv2.GaussianBlur(around, (0, 0), 3)

    def excess(picture: np.ndarray) -> float:
        surroundings = cv2.GaussianBlur(luma(picture) * around, (0, 0), 3) / np.maximum(weight, 1e-12)
        return float((luma(picture) - surroundings)[mask & (weight > 1e-6)].sum())

    far = ~_grown(mask, 3)
    return {
        "streaks_removed": 1 - abs(excess(output)) / excess(rainy) if excess(rainy) > 0 else None,
        "elsewhere": min(psnr(luma(output)[far], luma(rainy)[far]), PSNR_CAP) if far.any() else None,
    }


def rain_free_estimate(frames: Sequence[np.ndarray], index: int) -> np.ndarray:
    """The median grey of a frame's six flow-aligned neighbours; NaN where one of them doesn't reach."""
    frame, aligned = grey(frames[index]).astype(np.uint8), []
    for other in map(grey, (*frames[index - REACH : index], *frames[index + 1 : index + REACH + 1])):
        places = places_in(other.astype(np.uint8), frame)
        aligned.append(np.where(in_view(places), warped(other, places, cv2.INTER_LINEAR), np.nan))
    return np.median(aligned, axis=0)


def frame_sums(rainy: np.ndarray, output: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """What `scores_of` needs of one frame. Those of several frames add up."""
    excess, change = grey(rainy) - estimate, grey(rainy) - grey(output)
    spread = cv2.morphologyEx(np.nan_to_num(estimate, nan=1e3), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    rain, shadow = (excess > _RAIN) & (spread < _SMOOTH), (excess < -_RAIN) & (spread < _SMOOTH)
    dry = (np.abs(excess) < _DRY) & ~_grown(excess > _RAIN, 2)
    terms = excess[rain], change[rain], np.abs(excess - change)[rain], -excess[shadow], change[dry] ** 2, dry
    return np.array([term.sum() for term in terms], np.float64)


def scores_of(sums: np.ndarray) -> dict[str, Any]:
    """The scores on smooth ground; None where there is no rain, or no dry pixel.

    `removed` is `1 - Σ|output - estimate| / Σ(frame - estimate)`; `rain_removed` also rewards darkening too much.
    `dry_psnr` is against the input. `darkening` is a control that no model changes: what lies as far below the
    estimate, as a share of the rain. Misalignment and ripples go both ways, so it shows how much of them is counted.
    """
    total, taken, left, darker, dry_error, dry_pixels = sums.tolist()
    shares = {"removed": total - left, "rain_removed": taken, "darkening": darker}
    dry_psnr = min(10 * math.log10(255**2 * dry_pixels / max(dry_error, 1e-9)), PSNR_CAP) if dry_pixels else None
    return {name: value / total if total else None for name, value in shares.items()} | {"dry_psnr": dry_psnr}


def clip_scores(
    frames: Sequence[np.ndarray], output_of: Callable[[int], np.ndarray], every: int = 1
) -> dict[str, float]:
    """The scores of all of a clip's pixels together, given the output for a frame's index."""
    if len(frames) <= 2 * REACH or len({frame.shape for frame in frames}) > 1:
        raise UserError(f"The measure needs more than {2 * REACH} frames of one size. Give a folder with one clip.")
    chosen = range(REACH, len(frames) - REACH, every)
    scores = scores_of(np.sum([frame_sums(frames[n], output_of(n), rain_free_estimate(frames, n)) for n in chosen], 0))
    if None in scores.values():
        raise UserError("These frames show no rain on smooth ground, or no dry pixels, so there is nothing to measure.")
    return scores
