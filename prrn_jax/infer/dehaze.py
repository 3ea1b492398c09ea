"""Applying the atmosphere network to a picture of any size."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.model import atmosphere
from prrn_jax.model.functional import Params

_BLOCK = 256


def area_weights(size: int) -> np.ndarray:
    """The matrix that averages `size` pixels down, or repeats them up, to a thumbnail's side."""
    edges, pixels = np.linspace(0, size, atmosphere.THUMBNAIL + 1)[:, None], np.arange(size)
    overlap = np.clip(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0, None)
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)


def spline_weights(size: int) -> np.ndarray:
    """The matrix that spreads a map over `size` pixels as a cubic B-spline, which has no creases."""
    centres = (np.arange(size)[:, None] + 0.5) * atmosphere.MAP_SIDE / size - 0.5
    distance = np.abs(centres - np.arange(atmosphere.MAP_SIDE))
    weights = np.clip(2 - distance, 0, None) ** 3 - 4 * np.clip(1 - distance, 0, None) ** 3
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _resample(x: Any, rows: Any, columns: Any) -> jax.Array:
    return jnp.einsum("yh,...hwc,xw->...yxc", rows, x, columns, precision="highest")


@jax.jit
def _maps(params: Params, thumbnails: jax.Array) -> jax.Array:
    return atmosphere.blueprint().bind(params)(thumbnails)


@jax.jit
def _lift(images: jax.Array, maps: jax.Array, rows: jax.Array, columns: jax.Array, strength: float) -> jax.Array:
    return atmosphere.lift_haze(images, _resample(maps, rows, columns), strength)


def dehazed(params: Params, images: jax.Array, strength: float = 1.0) -> jax.Array:
    """A pure function of a batch of RGB pictures in [0, 1]. The result is not clipped."""
    sides = images.shape[1:3]
    maps = _maps(params, _resample(images, *map(area_weights, sides)))
    return _lift(images, maps, *map(spline_weights, sides), strength)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """The RGB thumbnail of a grey or RGB picture, without a float copy of all of it."""
    rows, columns = map(area_weights, pixels.shape[:2])
    strips = range(0, len(pixels), _BLOCK)
    short = sum(np.tensordot(rows[:, y : y + _BLOCK], to_float(pixels[y : y + _BLOCK]), 1) for y in strips)
    return np.broadcast_to(columns @ short, (len(rows), len(columns), 3))


def dehaze_in_place(params: Params, pixels: np.ndarray, strength: float) -> None:
    """`dehazed` for a grey or RGB picture of any type, block by block."""
    maps = _maps(params, thumbnail(pixels)[None])[0]
    rows, columns = (np.pad(spline_weights(side), ((0, _BLOCK), (0, 0))) for side in pixels.shape[:2])
    for y in range(0, pixels.shape[0], _BLOCK):
        for x in range(0, pixels.shape[1], _BLOCK):
            block = pixels[y : y + _BLOCK, x : x + _BLOCK]
            height, width, channels = block.shape
            canvas = np.zeros((_BLOCK, _BLOCK, 3), np.float32)
            canvas[:height, :width] = to_float(block)
            lifted = np.asarray(_lift(canvas, maps, rows[y : y + _BLOCK], columns[x : x + _BLOCK], strength))
            lifted = lifted[:height, :width]
            block[:] = from_float(lifted if channels == 3 else lifted.mean(-1, keepdims=True), pixels.dtype)
