"""WebP, which is lossless or lossy as its source was."""

from dataclasses import replace
from typing import Any

import numpy as np

from prrn_jax.media import pixels as px
from prrn_jax.media.formats.common import quality_like, saved, usual_blocks
from prrn_jax.media.picture import Note, Picture


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """The chunk of the pixels is named VP8L if they are lossless."""
    lossless, lossy = (at % len(data) for at in (data.find(b"VP8L"), data.find(b"VP8 ")))
    return replace(picture, lossy_size=len(data) if lossy < lossless else None)


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """Lossy if a `quality` is given."""
    pixels, kept = px.eight_bits(pixels), usual_blocks(picture)
    if quality is None and picture.lossy_size is None:
        return saved(pixels, "WEBP", lossless=True, exact=True, method=1, quality=30, **kept)
    quality = quality or quality_like(picture, pixels, lambda sample, level: saved(sample, "WEBP", quality=level))
    return saved(pixels, "WEBP", quality=quality, **kept)
