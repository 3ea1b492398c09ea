"""Aligning one frame of a clip with another by optical flow."""

import cv2
import numpy as np


def grey(rgb: np.ndarray) -> np.ndarray:
    """BT.601 luma as float32, on the picture's own scale."""
    return cv2.cvtColor(rgb.astype(np.float32), cv2.COLOR_RGB2GRAY)


def places_in(other: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """For each pixel of an 8-bit grey `frame`, the (x, y) at which it lies in `other`."""
    shift = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(frame, other, None)
    shift[..., 0] += np.arange(frame.shape[1])
    shift[..., 1] += np.arange(frame.shape[0])[:, None]
    return shift


def warped(other: np.ndarray, places: np.ndarray, interpolation: int = cv2.INTER_CUBIC) -> np.ndarray:
    """The pixels of `other` at these places."""
    return cv2.remap(other, places, None, interpolation, None, cv2.BORDER_REPLICATE)


def in_view(places: np.ndarray) -> np.ndarray:
    """Which places lie within the frame."""
    x, y = places[..., 0], places[..., 1]
    return (x >= 0) & (y >= 0) & (x <= x.shape[1] - 1) & (y <= x.shape[0] - 1)
