"""Streaks by convolution, layered by depth, and how a rain layer is laid over a photo (paper §2.2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from prrn_jax.degrade.chance import Dice, Grid, Image, Map, cell_bits, scramble, turned, unit
from prrn_jax.degrade.recipe import StreakRecipe

MAX_LAYERS = 3
MARGIN = 16  # rows and columns rendered beyond the picture, where the FFT wraps round


class Convolved(NamedTuple):
    """The sub-layers of eq. 6, nearest first. All but `layers` and `seed` have one value for each."""

    layers: Array  # K; 0 for no streaks
    angle: Array
    width: Array
    length: Array
    opacity: Array
    density: Array
    seed: Array


def draw_convolved(dice: Dice, recipe: StreakRecipe, *, angle: Array, scale: Array) -> Convolved:
    shrink = 0.75 ** jnp.arange(MAX_LAYERS)  # farther streaks look smaller
    return Convolved(
        layers=dice.chance(recipe.chance) * (1 + (dice.uniform() * MAX_LAYERS).astype(jnp.int32)),
        angle=angle + dice.uniform((-0.05, 0.05), MAX_LAYERS),
        width=scale * dice.log_uniform(recipe.width) * shrink**0.5,
        length=scale * dice.log_uniform(recipe.length) * shrink,
        opacity=dice.log_uniform(recipe.opacity) * shrink,
        density=dice.log_uniform(recipe.density) / scale**2 / shrink,
        seed=dice.seed(),
    )


def smear(points: Map, *, angle: Array, length: Array, width: Array) -> Map:
    """Convolve with a line and a Gaussian. A lone point of 1 becomes a streak with a peak near 1."""
    height, across = points.shape
    fy, fx = jnp.fft.fftfreq(height)[:, None], jnp.fft.rfftfreq(across)[None, :]
    along, _ = turned((fy, fx), angle)
    response = jnp.sinc(length * along) * jnp.exp(-2 * (jnp.pi * width) ** 2 * (fy**2 + fx**2))
    gain = length * jnp.maximum(width * (2 * jnp.pi) ** 0.5, 1)
    return jnp.maximum(jnp.fft.irfft2(jnp.fft.rfft2(points) * response, points.shape) * gain, 0)


def layer_masks(depth: Map, *, count: ArrayLike, max_depth: ArrayLike) -> Bool[Array, "k h w"]:
    """Where each sub-layer shows (eq. 7, with the first sub-layer starting at depth 0)."""
    index = jnp.arange(MAX_LAYERS)[:, None, None]
    return (depth >= index / jnp.maximum(count, 1) * max_depth) & (index < count)


def stack_layers(streaks: Float[Array, "k h w"], masks: Bool[Array, "k h w"]) -> Map:
    """The streak layer Rs (eq. 6)."""
    return sum((streak * mask for streak, mask in zip(streaks, masks, strict=True)), jnp.zeros(()))


def convolved_streaks(kind: Convolved, grid: Grid, depth: Map, *, max_depth: Array) -> Map:
    """Rs for this weather."""
    height, width = depth.shape
    rows = grid[0][0, 0] + jnp.arange(height + MARGIN)[:, None]
    columns = grid[1][0, 0] + jnp.arange(width + MARGIN)

    def sub_layer(k: Array) -> Map:
        bits = cell_bits(kind.seed, rows, columns, k)
        points = (unit(bits) < kind.density[k]) * (0.25 + 0.75 * unit(scramble(bits)) ** 2)
        streaks = smear(points, angle=kind.angle[k], length=kind.length[k], width=kind.width[k])
        cover = kind.density[k] * kind.length[k] * kind.width[k]  # piled-up streaks must not white out
        return streaks[:height, :width] * kind.opacity[k] / jnp.maximum(1, 1.5 * cover)

    masks = layer_masks(depth, count=kind.layers, max_depth=max_depth)
    return stack_layers(jax.vmap(sub_layer)(jnp.arange(MAX_LAYERS)), masks)


def rain_transmission(depth: Map, *, attenuation: ArrayLike, near_depth: ArrayLike) -> Map:
    """How much of the rain shows at each depth (eq. 5)."""
    return jnp.exp(-jnp.maximum(near_depth, depth) * attenuation)


def superimpose(image: Image, rain: Map, *, dimming: ArrayLike, brightness: ArrayLike) -> Image:
    """Lay the rain layer R over the photo (eq. 4); `dimming` is q and `brightness` is alpha."""
    return jnp.clip(image * (1 - rain[..., None] * dimming) + rain[..., None] * brightness, 0, 1)
