"""Aligning one frame of a clip with another by optical flow."""

import cv2
import numpy as np

_LEAST_SIDE = 64  # below which OpenCV's flow fails


def grey(rgb: np.ndarray) -> np.ndarray:
    """BT.601 luma as float32, on the picture's own scale."""
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def shift_to(other: np.ndarray, frame: np.ndarray, *, finest: bool = False) -> np.ndarray:
    """For each pixel of an 8-bit grey `frame`, the (x, y) by which it has moved in `other`.

    It is found at half the size, unless `finest`.
    """
    flow, (height, width) = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), frame.shape
    if finest:
        flow.setFinestScale(0)
    margins = (0, max(_LEAST_SIDE - height, 0)), (0, max(_LEAST_SIDE - width, 0))
    return flow.calc(np.pad(frame, margins, "edge"), np.pad(other, margins, "edge"), None)[:height, :width]


def places_in(other: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """For each pixel of an 8-bit grey `frame`, the (x, y) at which it lies in `other`."""
    return places_of(shift_to(other, frame))


def places_of(shift: np.ndarray, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Where these shifts lead, from pixels that start at the row and column `corner`."""
    places = shift.copy()
    places[..., 0] += corner[1] + np.arange(shift.shape[1], dtype=np.float32)
    places[..., 1] += corner[0] + np.arange(shift.shape[0], dtype=np.float32)[:, None]
    return places


def warped(other: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """The pixels of `other` at these places."""
    return cv2.remap(other, places, None, interpolation, None, cv2.BORDER_REPLICATE)


def in_view(places: np.ndarray, shape: tuple[int, ...] = ()) -> np.ndarray:
    """Which places lie within a frame of this shape, by default their own."""
    height, width = (shape or places.shape)[:2]
    return cv2.inRange(places, (0, 0), (width - 1, height - 1)) > 0
