"""What a frame would show without its rain."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from prrn_jax.media.flow import grey, in_view, places_in, warped

REACH = 6  # frames each way, where nothing moves
_ALIGNED_REACH = 3
_OUT_OF_VIEW = 100.0  # grey levels of doubt


class Ground(NamedTuple):
    """In float32 grey levels."""

    rgb: np.ndarray
    doubt: np.ndarray  # by how much the neighbours disagree there


def _low_median(neighbours: Sequence[np.ndarray]) -> Ground:
    """Rain brightens, so the ground is sought just below the median, and the doubt is taken from the darker half."""
    greys = [grey(neighbour) for neighbour in neighbours]
    ranked, count = np.sort(np.stack(greys, axis=-1), axis=-1), len(greys)
    low, high = ranked[..., count // 4], ranked[..., count // 2]
    total = np.zeros((*low.shape, 4), np.float32)
    for neighbour, level in zip(neighbours, greys, strict=True):
        cv2.accumulate(cv2.cvtColor(neighbour, cv2.COLOR_RGB2RGBA), total, cv2.inRange(level, low, high))
    return Ground(total[..., :3] / total[..., 3:] * 255, ranked[..., (count - 1) // 2] - ranked[..., count // 12])


def _without_streaks(frame: np.ndarray) -> np.ndarray:
    """Grey, less its thin bright things: on featureless ground the flow would follow the rain."""
    return cv2.morphologyEx(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))


def _misfit(frame: np.ndarray, ground: Ground) -> np.ndarray:
    """How badly a ground explains the frame around each pixel. What is darker than the ground is not rain."""
    return cv2.GaussianBlur(ground.doubt + 2 * np.maximum(grey(ground.rgb) - grey(frame), 0), (0, 0), 6)


def _shift(frame: np.ndarray, ground: Ground) -> np.ndarray:
    """How far the things that are too wide for rain differ from the ground's. Slow rain alone can be aligned too."""
    one, other = (cv2.morphologyEx(grey(rgb), cv2.MORPH_OPEN, np.ones((9, 9))) for rgb in (frame, ground.rgb))
    return cv2.GaussianBlur(cv2.dilate(np.abs(one - other), np.ones((5, 5))), (0, 0), 6)


def ground_of(frames: Sequence[np.ndarray], index: int) -> Ground:
    """The ground of one of these 8-bit RGB frames: from its neighbours as they lie, or aligned where things move."""
    frame = frames[index]
    others = sorted(set(range(len(frames))) - {index}, key=lambda other: abs(other - index))
    still = _low_median([frames[other] for other in others[: 2 * REACH]])
    nearest, plain = [frames[other] for other in others[: 2 * _ALIGNED_REACH]], _without_streaks(frame)
    places = [places_in(_without_streaks(other), plain) for other in nearest]
    moving = _low_median([warped(other, place) for other, place in zip(nearest, places, strict=True)])
    moving.doubt[np.mean([in_view(place) for place in places], axis=0) < 0.6] = _OUT_OF_VIEW
    fits_better = np.clip(_misfit(frame, still) - 1.2 * _misfit(frame, moving) - 1.5, 0, 1)
    shift = _shift(frame, still)
    camera_moves = np.median(shift) > 2 * np.median(_shift(frame, moving)) + 0.3
    share = np.maximum(fits_better * np.clip(shift - 2, 0, 1), camera_moves)
    return Ground(
        still.rgb + share[..., None] * (moving.rgb - still.rgb), still.doubt + share * (moving.doubt - still.doubt)
    )
