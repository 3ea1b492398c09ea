"""What several formats' writers share."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from prrn_jax.errors import UserError
from prrn_jax.media import pixels as px
from prrn_jax.media.files import MAX_PIXELS
from prrn_jax.media.picture import Picture

_QUALITIES = (60, 70, 78, 85, 90, 95, 100)
_PIECE, _PIECES = 128, 4  # the side of a sample's pieces, and their number each way


def require_one_picture(size: tuple[int, int], count: int) -> None:
    """Refuse a file with several pictures, or one too large to decode."""
    if count > 1:
        raise UserError(f"it has several frames or pages ({count}); save them as separate pictures")
    if size[0] * size[1] > MAX_PIXELS:
        raise Image.DecompressionBombError


def usual_blocks(picture: Picture) -> dict[str, bytes]:
    """The EXIF, colour profile and XMP that it has, by the names that Pillow gives them."""
    blocks = {"exif": picture.exif, "icc_profile": picture.profile, "xmp": picture.xmp}
    return {name: block for name, block in blocks.items() if block}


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
    beside = sum(map(len, usual_blocks(picture).values()))
    wanted = 1.15 * ((picture.lossy_size or 0) - beside) * sample.size / pixels.size
    return next((quality for quality in _QUALITIES[:-1] if len(encode(sample, quality)) >= wanted), _QUALITIES[-1])
