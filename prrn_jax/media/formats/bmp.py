"""BMP, which holds nothing but upright pixels and their resolution."""

from typing import Any

import cv2
import numpy as np

from prrn_jax.media import pixels as px
from prrn_jax.media.formats.common import saved, swap_red_and_blue
from prrn_jax.media.picture import Note, Picture


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """Pillow has read it all."""
    return picture


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """Pillow's header would not declare an alpha channel."""
    pixels = px.eight_bits(picture.pixels)
    if pixels.shape[-1] > px.colour_channels(pixels):
        return cv2.imencode(".bmp", swap_red_and_blue(pixels))[1].tobytes()
    return saved(pixels, "BMP", dpi=picture.dpi)
