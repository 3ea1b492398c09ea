"""The atmosphere network: it sees a thumbnail of the whole photo, and predicts smooth maps that undo its haze."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax import nnx
from jaxtyping import Array, ArrayLike, Float
from numpy.random import Generator

from prrn_jax.model.conv import Conv
from prrn_jax.model.filters import box_sum

THUMBNAIL = 64
MAP_SIDE = 16
REACH = 1  # pixels of context that `lift_haze` needs
_GRAIN = 0.12
_WIDTH = 32
# Optical thickness, airlight (three channels) and the logarithm of a gamma.
Maps = Float[Array, "*b h w 5"]


def area_weights(size: int) -> np.ndarray:
    """The matrix that averages `size` pixels down, or repeats them up, to a thumbnail's side."""
    edges, pixels = np.linspace(0, size, THUMBNAIL + 1)[:, None], np.arange(size)
    overlap = np.clip(np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels), 0, None)
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)


def spline_weights(size: int) -> np.ndarray:
    """The matrix that spreads a map over `size` pixels as a cubic B-spline, which has no creases."""
    centres = (np.arange(size)[:, None] + 0.5) * MAP_SIDE / size - 0.5
    distance = np.abs(centres - np.arange(MAP_SIDE))
    weights = np.clip(2 - distance, 0, None) ** 3 - 4 * np.clip(1 - distance, 0, None) ** 3
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def resample(x: ArrayLike, rows: ArrayLike, columns: ArrayLike) -> Array:
    """Pictures or maps under a matrix for each axis."""
    return jnp.einsum("yh,...hwc,xw->...yxc", rows, x, columns, precision="highest")


class Atmosphere(nnx.Module):
    """Convolutions on a 16x16 grid, each also told the whole thumbnail's statistics."""

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], seed: int) -> "Atmosphere":
        """The network with fresh weights. It has no settings."""
        return cls(rng=np.random.default_rng(seed))

    def __init__(self, *, rng: Generator) -> None:
        self.deterministic = True  # False in training, where a thumbnail's finest detail is not grain
        self.stem = Conv(14, _WIDTH, 3, gain=1.4, rng=rng)
        self.local = nnx.List(Conv(_WIDTH, _WIDTH, 3, gain=1.4, rng=rng) for _ in range(3))
        self.summaries = nnx.List(Conv(2 * _WIDTH, _WIDTH, 1, rng=rng) for _ in range(3))
        self.mix = nnx.List(Conv(_WIDTH, _WIDTH, 1, gain=0.3, rng=rng) for _ in range(3))
        self.thickness = Conv(_WIDTH, 1, 3, gain=0.0, rng=rng)
        self.light = Conv(2 * _WIDTH, 4, 1, gain=0.0, rng=rng)

    def __call__(self, images: Float[Array, "b h w 3"], strength: ArrayLike = 1.0) -> Float[Array, "b h w 3"]:
        """Whole pictures with this share of their haze lifted, not clipped."""
        sides = images.shape[1:3]
        maps = self.maps(resample(images, *map(area_weights, sides)))
        return lift_haze(images, resample(maps, *map(spline_weights, sides)), strength, spare_grain=self.deterministic)

    def maps(self, thumbnails: Float[Array, "b 64 64 3"]) -> Maps:
        """The maps on their coarse grid."""

        def summary(x: Array) -> Array:
            return jnp.concatenate([x.mean((1, 2), keepdims=True), x.max((1, 2), keepdims=True)], axis=-1)

        cells = rearrange(thumbnails, "b (h i) (w j) c -> b h w (i j) c", h=MAP_SIDE, w=MAP_SIDE)
        darkest, brightest = cells.min(3), cells.max(3)
        height = jnp.broadcast_to(jnp.linspace(0, 1, MAP_SIDE)[:, None, None], (*darkest.shape[:3], 1))
        contrast = jnp.log(brightest - darkest + 0.01) / 4 + 1
        features = [cells.mean(3), darkest, brightest, contrast, darkest.min(-1, keepdims=True), height]
        x = self.stem(4 * (jnp.concatenate(features, axis=-1) - 0.5))
        for local, of_summary, mix in zip(self.local, self.summaries, self.mix, strict=True):
            x = x + mix(jax.nn.relu(local(x) + of_summary(summary(x))))
        light = jnp.broadcast_to(0.25 * self.light(summary(x)), (*x.shape[:3], 4))
        thickness = 2.5 * jax.nn.sigmoid(0.5 * self.thickness(x) - 2)
        return jnp.concatenate([thickness, jax.nn.sigmoid(light[..., :3] + 1), -jnp.abs(light[..., 3:] + 0.1)], -1)


def _grain(image: Array) -> Array:
    """The faint part of the finest detail, from the pixels within `REACH`."""
    smooth = box_sum(image, REACH, outside="edge") / (2 * REACH + 1) ** 2
    return jnp.clip(image - smooth, -_GRAIN, _GRAIN)


def lift_haze(
    image: Float[Array, "*b h w 3"], maps: Maps, strength: ArrayLike, *, spare_grain: bool = True
) -> Float[Array, "*b h w 3"]:
    """Undo eq. 2 and then eq. 1, with maps at the picture's size. Highlights and shadows roll off.

    Thick haze needs several times the contrast, which would blow up noise and JPEG's ringing; those pass as they are.
    """
    maps, grain = jnp.asarray(maps), _grain(image) if spare_grain else 0.0
    lit = jnp.exp(jnp.log(jnp.maximum(image - grain, 1e-4)) * jnp.exp(maps[..., 4:] * strength))
    clear = maps[..., 1:4] + (lit - maps[..., 1:4]) * jnp.exp(maps[..., :1] * strength) + grain
    # Above the knee, a pixel may use most of the room that it has left below white, but never all of it.
    knee, toe = jnp.maximum(image, 0.8), jnp.clip(image, 1e-4, 0.08)
    room = jnp.maximum(0.97 - knee, 1e-4)
    clear = jnp.where(clear < toe, toe / (1 + jnp.abs(toe - clear) / toe), clear)
    return jnp.where(clear > knee, knee + room * jnp.tanh((clear - knee) / room), clear)
