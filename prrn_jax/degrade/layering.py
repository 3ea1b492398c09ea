"""Streaks by convolution, layered by depth, and how a rain layer is laid over a photo (paper §2.2)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from prrn_jax.degrade.chance import Dice, Grid, Image, Map, cell_bits, scramble, smooth_noise, smoothstep, turned, unit
from prrn_jax.degrade.recipe import StreakRecipe

MAX_LAYERS = 3
MARGIN = 16  # rows and columns rendered beyond the picture, where the FFT wraps round
_TOE = 0.055  # as in sRGB, the encoding's slope at black is finite
_DARK_GREY = 0.3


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
    """Pick the sub-layers of eq. 6, for rain that falls at `angle` in a photo enlarged by `scale`."""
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


def superimpose_in_light(image: Image, rain: Map, *, gamma: ArrayLike, brightness: ArrayLike) -> Image:
    """Eq. 4 as a sensor sees it: drops hide what is behind them, and the mixture is then encoded with `gamma`.

    The rain is as strong as in `superimpose` on dark grey, stronger on black and far weaker on bright ground.
    """

    def light(level: ArrayLike) -> Array:
        return jnp.exp(jnp.log((level + _TOE) / (1 + _TOE)) * gamma)  # `**` is not vectorised on CPUs

    cover = ((light(_DARK_GREY + (1 - _DARK_GREY) * rain) - light(_DARK_GREY)) / (1 - light(_DARK_GREY)))[..., None]
    mixed = light(image) * (1 - cover) + light(brightness) * cover
    return jnp.clip(jnp.exp(jnp.log(jnp.maximum(mixed, 1e-9)) / gamma) * (1 + _TOE) - _TOE, 0, 1)


class Patches(NamedTuple):
    """Where in the picture the rain shows."""

    depth: Array  # how much of the rain may be missing; 0 for even rain
    size: Array  # of a gust, in pixels
    colour: Array  # the direction, in RGB, in which ground shows more rain
    seed: Array


def draw_patches(dice: Dice, chance: float) -> Patches:
    """Pick where the rain shows: unevenly, with this `chance`."""
    return Patches(
        depth=dice.chance(chance) * dice.uniform((0.6, 1.0)),
        size=dice.log_uniform((30.0, 150.0)),
        colour=dice.uniform((0.0, 5.0)) * (dice.uniform((-1.0, 1.0), 3) - 0.3),
        seed=dice.seed(),
    )


def patchiness(patches: Patches, grid: Grid, ground: Image) -> Map:
    """The share of the rain that shows at each pixel. `ground` is the softened photo less its mean colour."""
    gusts = smooth_noise(patches.seed, grid[0] / patches.size, grid[1] / patches.size)
    return 1 - patches.depth * smoothstep(1.2 - 1.8 * gusts - (ground * patches.colour).sum(-1))
