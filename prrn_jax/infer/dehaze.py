"""Applying the atmosphere network to a picture of any size."""

from typing import Any

import jax
import numpy as np

from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.model import atmosphere
from prrn_jax.model.network import Network, Params
from prrn_jax.weights.parts import require_finite

_BLOCK = 256
_MEMORY = 24  # frames
_CUT = 0.2  # a mean change between thumbnails that starts a new shot


@jax.jit(static_argnames="network")
def _maps(network: Network, params: Params, thumbnails: jax.Array) -> jax.Array:
    return network.bind(params).maps(thumbnails)


@jax.jit
def _lift(images: Any, maps: Any, rows: Any, columns: Any, strength: float) -> jax.Array:
    return atmosphere.lift_haze(images, atmosphere.resample(maps, rows, columns), strength)


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """The RGB thumbnail of a grey or RGB picture, without a float copy of all of it."""
    rows, columns = map(atmosphere.area_weights, pixels.shape[:2])
    strips = range(0, len(pixels), _BLOCK)
    short = sum(np.tensordot(rows[:, y : y + _BLOCK], to_float(pixels[y : y + _BLOCK]), 1) for y in strips)
    return np.broadcast_to(columns @ short, (len(rows), len(columns), 3))


class Steadier:
    """Averages the maps over a video's recent frames, since each frame's own would flicker."""

    def __init__(self) -> None:
        self._last, self._mean, self._count = np.zeros(()), np.zeros(()), 0

    def __call__(self, maps: np.ndarray, small: np.ndarray) -> np.ndarray:
        """The steadied maps, given a frame's own and its thumbnail."""
        cut = np.abs(small - self._last).mean() > _CUT
        self._last, self._count = small, 1 if cut else min(self._count + 1, _MEMORY)
        self._mean = (self._mean + (maps - self._mean) / self._count).astype(np.float32)
        return self._mean


def lift_haze_in_blocks(
    network: Network, params: Params, pixels: np.ndarray, strength: float, steadier: Steadier | None = None
) -> None:
    """Change a grey or RGB picture of any type in place, as calling the network on all of it would."""
    small = thumbnail(pixels)
    maps = require_finite(np.asarray(_maps(network, params, small[None]))[0])
    maps = steadier(maps, small) if steadier else maps
    rows, columns = map(atmosphere.spline_weights, pixels.shape[:2])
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
