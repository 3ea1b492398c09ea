"""The atmosphere network: it sees a thumbnail of the whole photo, and predicts smooth maps that undo its haze."""

from functools import cache

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jaxtyping import Array, ArrayLike, Float
from numpy.random import Generator

from prrn_jax.model.conv import Conv
from prrn_jax.model.functional import Blueprint
from prrn_jax.model.kernels import kept

THUMBNAIL = 64
MAP_SIDE = 16
REACH = 1  # pixels of context that `lift_haze` needs
_GRAIN = 0.12
_WIDTH = 32
# Optical thickness, airlight (three channels) and the logarithm of a gamma.
Maps = Float[Array, "*b h w 5"]


class Atmosphere(nnx.Module):
    """Convolutions on a 16x16 grid, each also told the whole thumbnail's statistics."""

    def __init__(self, *, rng: Generator) -> None:
        self.stem = Conv(14, _WIDTH, 3, gain=1.4, rng=rng)
        self.local = nnx.List(Conv(_WIDTH, _WIDTH, 3, gain=1.4, rng=rng) for _ in range(3))
        self.whole = nnx.List(Conv(2 * _WIDTH, _WIDTH, 1, rng=rng) for _ in range(3))
        self.mix = nnx.List(Conv(_WIDTH, _WIDTH, 1, gain=0.3, rng=rng) for _ in range(3))
        self.thickness = Conv(_WIDTH, 1, 3, gain=0.0, rng=rng)
        self.light = Conv(2 * _WIDTH, 4, 1, gain=0.0, rng=rng)

    def __call__(self, thumbnails: Float[Array, "b 64 64 3"]) -> Maps:
        def summary(x: Array) -> Array:
            return jnp.concatenate([x.mean((1, 2), keepdims=True), x.max((1, 2), keepdims=True)], axis=-1)

        cells = rearrange(thumbnails, "b (h i) (w j) c -> b h w (i j) c", h=MAP_SIDE, w=MAP_SIDE)
        darkest, brightest = cells.min(3), cells.max(3)
        height = jnp.broadcast_to(jnp.linspace(0, 1, MAP_SIDE)[:, None, None], (*darkest.shape[:3], 1))
        contrast = jnp.log(brightest - darkest + 0.01) / 4 + 1
        features = [cells.mean(3), darkest, brightest, contrast, darkest.min(-1, keepdims=True), height]
        x = self.stem(4 * (jnp.concatenate(features, axis=-1) - 0.5))
        for local, whole, mix in zip(self.local, self.whole, self.mix, strict=True):
            x = x + mix(jax.nn.relu(local(x) + whole(summary(x))))
        light = jnp.broadcast_to(0.25 * self.light(summary(x)), (*x.shape[:3], 4))
        thickness = 2.5 * jax.nn.sigmoid(0.5 * self.thickness(x) - 2)
        return jnp.concatenate([thickness, jax.nn.sigmoid(light[..., :3] + 1), -jnp.abs(light[..., 3:] + 0.1)], -1)


@cache
def blueprint() -> Blueprint[Atmosphere]:
    return Blueprint(lambda rng: Atmosphere(rng=rng))


def _grain(image: Array) -> Array:
    """The faint part of the finest detail, from the pixels within `REACH`."""
    smooth = image
    for axis in (-3, -2):
        padding = [(REACH, REACH) if n == axis else (0, 0) for n in range(-image.ndim, 0)]
        padded = jnp.pad(smooth, padding, "edge")
        taps = [jax.lax.slice_in_dim(padded, i, i + image.shape[axis], axis=axis) for i in range(2 * REACH + 1)]
        smooth = kept(sum(taps[1:], taps[0]) / len(taps))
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
