"""Randomness: a weather's parameters from a key, and its patterns from a hash of the position.

Hashing positions needs no list of streaks, costs the same for any amount of rain, and makes a crop's
patterns those of the whole photo.
"""

import zlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from prrn_jax.degrade.recipe import Range

Map = Float[Array, "h w"]
Image = Float[Array, "h w 3"]
Grid = tuple[Map, Map]  # each pixel's row and column in the whole photo
_NUMBERS = 32  # that one effect may draw


def gaussian(uniform: Array) -> Array:
    """Standard normal numbers from uniform ones."""
    return 2**0.5 * jax.lax.erf_inv(jnp.clip(2 * uniform - 1, -0.999999, 0.999999))


class Dice:
    """Hands out one vector of random numbers in turn, which compiles far faster than a key for each."""

    def __init__(self, numbers: Array) -> None:
        self._numbers, self._used = numbers, 0

    def uniform(self, bounds: Range = (0.0, 1.0), count: int | None = None) -> Array:
        """A number within the bounds, or a vector of `count`."""
        start, self._used = self._used, self._used + (count or 1)
        numbers = jax.lax.slice(self._numbers, (start,), (self._used,))
        return bounds[0] + (bounds[1] - bounds[0]) * (numbers if count else numbers[0])

    def log_uniform(self, bounds: Range, count: int | None = None) -> Array:
        """Like `uniform`, with each doubling equally likely."""
        return bounds[0] * jnp.exp(np.log(bounds[1] / bounds[0]) * self.uniform(count=count))

    def chance(self, probability: float) -> Array:
        """True with this probability."""
        return self.uniform() < probability

    def seed(self) -> Array:
        """An integer from which a pattern is hashed."""
        return (self.uniform() * 2**23).astype(jnp.uint32)


def dice_for(key: PRNGKeyArray, effects: Sequence[str]) -> dict[str, Dice]:
    """Dice for each effect, from a key of its own: no effect's numbers depend on which others there are."""
    names = np.array([zlib.crc32(effect.encode()) for effect in effects], np.uint32)
    numbers = jax.vmap(lambda name: jax.random.uniform(jax.random.fold_in(key, name), (_NUMBERS,)))(names)
    return {effect: Dice(numbers[index]) for index, effect in enumerate(effects)}


def scramble(bits: Array) -> Array:
    """Mix 32 bits so that each affects all others."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x846CA68B)
    return bits ^ (bits >> 16)


def cell_bits(seed: Array, *cell: Array) -> Array:
    """32 random bits for the cell with these whole-numbered coordinates."""
    for index, prime in zip(cell, (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D), strict=False):
        seed = seed + index.astype(jnp.int32).astype(jnp.uint32) * np.uint32(prime)
    return scramble(seed)


def unit(bits: Array) -> Array:
    """One uniform number in (0, 1)."""
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) / 2**23


def four_units(bits: Array) -> list[Array]:
    """Four coarse uniform numbers in (0, 1)."""
    return [(((bits >> shift) & 255).astype(jnp.int32).astype(jnp.float32) + 0.5) / 256 for shift in (0, 8, 16, 24)]


def white_noise(seed: Array, grid: Grid) -> Image:
    """Independent standard normal noise for each pixel and channel."""
    return gaussian(unit(cell_bits(seed, grid[0][..., None], grid[1][..., None], jnp.arange(3))))


def smoothstep(x: Array) -> Array:
    """0 below 0, 1 above 1, and an S between."""
    x = jnp.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def smooth_noise(seed: Array, y: Map, x: Map) -> Map:
    """Noise in (0, 1) with features one unit wide."""
    row, column = jnp.floor(y), jnp.floor(x)
    down, right = smoothstep(y - row), smoothstep(x - column)
    top, bottom = (
        unit(cell_bits(seed, row + i, column)) * (1 - right) + unit(cell_bits(seed, row + i, column + 1)) * right
        for i in (0, 1)
    )
    return top * (1 - down) + bottom * down


def turned(grid: Grid, angle: Array) -> Grid:
    """Coordinates along and across rain that falls `angle` radians from vertical."""
    cos, sin = jax.lax.optimization_barrier((jnp.cos(angle), jnp.sin(angle)))  # once, not once a pixel
    return grid[0] * cos + grid[1] * sin, grid[1] * cos - grid[0] * sin
