"""Haze, noise and gamma (paper §2.1)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from prrn_jax.degrade.chance import Dice, Image, Map
from prrn_jax.degrade.recipe import HazeRecipe
from prrn_jax.media.pixels import luminance


class Haze(NamedTuple):
    """One photo's atmosphere."""

    density: Array  # 2 + β1
    airlight: Array  # A, for each channel
    relative_noise: Array
    luminance_ratio: Array  # of the result to the clean photo; 0 leaves the exposure alone
    seed: Array


def draw_haze(dice: Dice, recipe: HazeRecipe) -> Haze:
    """Pick one photo's haze, noise and exposure."""
    night = dice.chance(recipe.night_chance)
    density = (recipe.beta + dice.uniform(recipe.beta_offset)) * dice.uniform(recipe.strength)
    tint = dice.uniform((-recipe.airlight_tint, recipe.airlight_tint), 3)
    by_day = dice.chance(recipe.dim_chance) * dice.uniform(recipe.luminance_ratio)
    return Haze(
        density=density * (dice.chance(recipe.chance) & ~night),
        airlight=jnp.clip(dice.uniform(recipe.airlight) + tint, 0, 1),
        relative_noise=jnp.asarray(recipe.relative_noise),
        luminance_ratio=jnp.where(night, dice.uniform(recipe.night_ratio), by_day),
        seed=dice.seed(),
    )


def luminance_ratio(rainy: Any, clean: Any) -> float:
    """An 8-bit rainy picture's mean luminance over the clean one's (the paper's Table 1)."""
    return float(luminance(rainy).mean()) / max(float(luminance(clean).mean()), 1)


def transmission(depth: Map, *, density: ArrayLike) -> Map:
    """Share of the scene's light that reaches the camera (eq. 3)."""
    return jnp.exp(-depth * density)


def scatter(image: Image, transmitted: Map, *, airlight: ArrayLike) -> Image:
    """The atmospheric scattering model (eq. 1)."""
    return image * transmitted[..., None] + (1 - transmitted[..., None]) * airlight


def expose(hazy: Image, noise: ArrayLike, *, gamma: ArrayLike) -> Image:
    """Add noise, then correct the gamma (eq. 2)."""
    image = jnp.clip(hazy + noise, 0, 1)
    return jnp.where(image > 0, jnp.exp(jnp.log(image) * gamma), 0)  # `**` is not vectorised on CPUs


def gamma_for(image: Image, *, mean_luminance: ArrayLike) -> Array:
    """The gamma, between 1/4 and 8, that gives `image` this mean luminance."""

    def bisect(step: Array, octaves: Array) -> Array:
        too_bright = luminance(expose(image, 0.0, gamma=2**octaves)).mean() > mean_luminance
        return octaves + jnp.where(too_bright, 1.25, -1.25) * 0.5**step

    return 2 ** jax.lax.fori_loop(0, 11, bisect, jnp.float32(0.5))
