"""A frame with its neighbours aligned to it, as the video network takes them."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from prrn_jax.media.flow import in_view, places_of, shift_to, warped

REACH = 3  # frames each way
_GRAIN = 2  # grey levels; more would hold back the flow on faint texture
_OFFSETS = [sign * distance for distance in range(1, REACH + 1) for sign in (-1, 1)]


class Frame(NamedTuple):
    """RGB of 8 or 16 bits, and the flow at half the size to the frames beside it, where there are any."""

    given: np.ndarray
    derained: np.ndarray  # by the photo model
    to_previous: np.ndarray | None
    to_next: np.ndarray | None


def flow_between(frame: np.ndarray, other: np.ndarray) -> np.ndarray:
    """At half the size, from one derained RGB frame to another."""

    def small(rgb: np.ndarray) -> np.ndarray:
        grey = cv2.convertScaleAbs(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), alpha=255 / np.iinfo(rgb.dtype).max)
        half = cv2.resize(grey, [-(-side // 2) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA)
        # The same faint grain in both, or on featureless ground the flow would line up the traces of their streaks.
        return cv2.add(half, np.random.default_rng(0).integers(_GRAIN, size=half.shape, dtype=np.uint8))

    return shift_to(small(other), small(frame), finest=True)


def _shifts(frames: Mapping[int, Frame]) -> dict[int, np.ndarray]:
    """From frame 0 to each neighbour, by following the flow from frame to frame."""
    shifts: dict[int, np.ndarray] = {}
    for sign, name in ((-1, "to_previous"), (1, "to_next")):
        for offset in range(sign, sign * (REACH + 1), sign):
            if offset in frames:
                step, so_far = np.asarray(getattr(frames[offset - sign], name), np.float32), shifts.get(offset - sign)
                shifts[offset] = step if so_far is None else so_far + warped(step, places_of(so_far), cv2.INTER_LINEAR)
    return shifts


def stacked(frames: Mapping[int, Frame], part: tuple[slice, slice] = np.s_[0:, 0:]) -> np.ndarray:
    """A part of frame 0 as given and derained, then each neighbour's derained RGB and given grey, the nearest first.

    `frames` holds at least one neighbour, by its offset. Where one is missing or out of view, its opposite stands in.
    """
    own, aligned, seen = frames[0], {}, {}
    for offset, shift in _shifts(frames).items():
        full = cv2.resize(2 * shift, None, None, 2, 2)[: own.given.shape[0], : own.given.shape[1]]
        places = places_of(full[part], (part[0].start, part[1].start))
        other = cv2.merge([frames[offset].derained, cv2.cvtColor(frames[offset].given, cv2.COLOR_RGB2GRAY)])
        aligned[offset], seen[offset] = warped(other, places), in_view(places, other.shape)
    chosen = []
    for offset in _OFFSETS:
        near = min(aligned, key=lambda other: (abs(abs(other) - abs(offset)), other * offset < 0))
        layer = aligned[near]
        if -near in aligned:
            layer = cv2.copyTo(aligned[-near], (seen[-near] > seen[near]).view(np.uint8), layer.copy())
        chosen.append(layer)
    return np.concatenate([own.given[part], own.derained[part], *chosen], axis=-1)
