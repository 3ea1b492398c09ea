"""What several formats' writers share."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from prrn_jax.media import pixels as px
from prrn_jax.media.picture import Picture

_QUALITIES = (60, 70, 78, 85, 90, 95, 100)
_PIECE, _PIECES = 128, 4  # the side of a sample's pieces, and their number each way


def eight_bits(pixels: np.ndarray) -> np.ndarray:
    """As uint8."""
    return pixels if pixels.dtype == np.uint8 else px.from_float(px.to_float(pixels))


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    """Between our order of channels and OpenCV's, which has no grey with alpha."""
    return pixels[..., {1: [0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[pixels.shape[-1]]]


def saved(pixels: np.ndarray, name: str, **options: Any) -> bytes:
    """As Pillow writes them. Options that are None are left out."""
    file = io.BytesIO()
    px.to_pil(pixels).save(file, name, **{key: value for key, value in options.items() if value is not None})
    return file.getvalue()


def quality_like(picture: Picture, pixels: np.ndarray, encode: Callable[[np.ndarray, int], bytes]) -> int:
    """The lowest quality that spends at least as many bytes on a pixel as the lossy file did, judged by a sample."""

    def spread(length: int) -> np.ndarray:
        if length <= _PIECE * _PIECES:
            return np.arange(length)
        starts = (np.arange(_PIECES) + 0.5) * length // _PIECES // 16 * 16 - _PIECE // 2
        return (starts.astype(int)[:, None] + np.arange(_PIECE)).ravel()

    sample = pixels[np.ix_(*map(spread, pixels.shape[:2]))]
    beside = sum(len(block or b"") for block in (picture.exif, picture.xmp, picture.profile))
    wanted = 1.15 * ((picture.lossy_size or 0) - beside) * sample.size / pixels.size
    return next((quality for quality in _QUALITIES[:-1] if len(encode(sample, quality)) >= wanted), _QUALITIES[-1])
