"""Applying the atmosphere network to a picture of any size."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.infer.weights import require_finite
from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.model import atmosphere
from prrn_jax.model.functional import Params
from prrn_jax.model.kernels import PLAIN, Kernels

_BLOCK = 256
_MEMORY = 24  # frames
_CUT = 0.2  # a mean change between thumbnails that starts a new shot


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


@jax.jit(static_argnames="kernels")
def _maps(params: Params, thumbnails: jax.Array, kernels: Kernels = PLAIN) -> jax.Array:
    return atmosphere.blueprint().bind(params, kernels)(thumbnails)


@jax.jit(static_argnames="spare_grain")
def _lift(images: Any, maps: Any, rows: Any, columns: Any, strength: float, *, spare_grain: bool = True) -> jax.Array:
    return atmosphere.lift_haze(images, _resample(maps, rows, columns), strength, spare_grain=spare_grain)


def dehazed(
    params: Params, images: jax.Array, strength: float = 1.0, *, spare_grain: bool = True, kernels: Kernels = PLAIN
) -> jax.Array:
    """A pure function of a batch of RGB pictures in [0, 1]. The result is not clipped."""
    sides = images.shape[1:3]
    maps = _maps(params, _resample(images, *map(area_weights, sides)), kernels)
    return _lift(images, maps, *map(spline_weights, sides), strength, spare_grain=spare_grain)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """The RGB thumbnail of a grey or RGB picture, without a float copy of all of it."""
    rows, columns = map(area_weights, pixels.shape[:2])
    strips = range(0, len(pixels), _BLOCK)
    short = sum(np.tensordot(rows[:, y : y + _BLOCK], to_float(pixels[y : y + _BLOCK]), 1) for y in strips)
    return np.broadcast_to(columns @ short, (len(rows), len(columns), 3))


class Steadier:
    """Averages the maps over a video's recent frames, since each frame's own would flicker."""

    def __init__(self) -> None:
        self._last, self._mean, self._count = np.zeros(()), np.zeros(()), 0

    def __call__(self, maps: np.ndarray, small: np.ndarray) -> np.ndarray:
        cut = np.abs(small - self._last).mean() > _CUT
        self._last, self._count = small, 1 if cut else min(self._count + 1, _MEMORY)
        self._mean = (self._mean + (maps - self._mean) / self._count).astype(np.float32)
        return self._mean


def dehaze_in_place(params: Params, pixels: np.ndarray, strength: float, steadier: Steadier | None = None) -> None:
    """`dehazed` for a grey or RGB picture of any type, block by block."""
    small = thumbnail(pixels)
    maps = require_finite(np.asarray(_maps(params, small[None]))[0])
    maps = steadier(maps, small) if steadier else maps
    rows, columns = map(spline_weights, pixels.shape[:2])
    source, around = pixels.copy(), np.arange(-atmosphere.REACH, _BLOCK + atmosphere.REACH)
    for top in range(0, len(rows), _BLOCK):
        for left in range(0, len(columns), _BLOCK):
            y, x = np.clip(top + around, 0, len(rows) - 1), np.clip(left + around, 0, len(columns) - 1)
            canvas = np.broadcast_to(to_float(source[y[:, None], x]), (len(y), len(x), 3))
            lifted = np.asarray(_lift(canvas, maps, rows[y], columns[x], strength))
            block = pixels[top : top + _BLOCK, left : left + _BLOCK]
            lifted = lifted[atmosphere.REACH :, atmosphere.REACH :][: block.shape[0], : block.shape[1]]
            require_finite(lifted)
            block[:] = from_float(lifted if block.shape[2] == 3 else lifted.mean(-1, keepdims=True), pixels.dtype)
