"""Drops on the lens or a window (paper §2.2). They replace the background, so they come with a mask."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from prrn_jax.degrade.chance import Dice, Grid, Image, Map, cell_bits, four_units, scramble, smoothstep, unit
from prrn_jax.degrade.recipe import DropRecipe

SHEETS = 4


class Drops(NamedTuple):
    """The drops of one photo. Each drop varies about these values."""

    radius: Array
    opacity: Array  # 0 for no drops
    softness: Array
    density: Array
    outside: Array  # share of a drop's view that lies outside the picture
    sky: Array  # the colour seen there
    seed: Array


def draw_drops(dice: Dice, recipe: DropRecipe, *, scale: Array) -> Drops:
    """Pick one photo's drops. `scale` is the photo's enlargement."""
    return Drops(
        radius=scale**0.5 * recipe.radius[0] * (recipe.radius[1] / recipe.radius[0]) ** dice.uniform() ** 0.55,
        opacity=dice.chance(recipe.chance) * dice.uniform(recipe.opacity),
        softness=dice.uniform(recipe.softness),
        density=dice.log_uniform(recipe.density),
        outside=dice.uniform((0.3, 0.95)),
        sky=dice.uniform((0.45, 0.9)) * (1 + dice.uniform((-0.02, 0.07)) * jnp.array([-1.0, 0.0, 1.0])),
        seed=dice.seed(),
    )


def rendered_drops(drops: Drops, grid: Grid, blurred: Image, *, mean_colour: Array) -> tuple[Image, Map]:
    """The drops' light, and how much of the background they hide: `photo * (1 - mask) + light`."""
    height, width, _ = blurred.shape

    def add_sheet(index: Array, below: tuple[Image, Map]) -> tuple[Image, Map]:
        cell = drops.radius * (2.6 + 0.5 * index)
        across = grid[1] / cell + 0.37 * index
        column = jnp.floor(across)
        down = grid[0] / cell + unit(cell_bits(drops.seed, column, index))
        row = jnp.floor(down)
        bits = cell_bits(drops.seed + 1, column, row, index)
        size, squeeze, left, top = four_units(scramble(bits))
        weight, glint, pear, lean = four_units(scramble(bits + 1))

        tall = drops.radius * (0.55 + 0.7 * size)
        wide = tall * (1 - 0.35 * squeeze * squeeze)
        dy = (down - row - 0.5) * cell - (2 * top - 1) * (0.5 * cell - tall)
        dx = (across - column - 0.5) * cell - (2 * left - 1) * jnp.maximum(0.5 * cell - 1.3 * wide, 0)
        y = dy / tall
        x = (dx / wide - 0.3 * (lean - 0.5) * y) * (1 - 0.2 * pear * jnp.clip(y, -1, 1))
        distance = jnp.sqrt(x * x + y * y)
        mask = smoothstep((1 - distance) / drops.softness) * drops.opacity * (0.35 + 0.65 * weight)
        mask = jnp.where(unit(bits) < drops.density, mask, 0)

        # A drop is a wide-angle lens that shows the world upside down: sky below, ground above.
        rows = jnp.clip(jnp.arange(height)[:, None] - 2.5 * dy, 0, height - 1).astype(jnp.int32)
        columns = jnp.clip(jnp.arange(width) - 2.5 * dx, 0, width - 1).astype(jnp.int32)
        skyward = jnp.clip(0.1 + 0.7 * glint * glint + 0.45 * y, 0, 1)[..., None]
        beyond = 0.8 * mean_colour * (1 - skyward) + drops.sky * skyward
        view = blurred[rows, columns] * (1 - drops.outside) + beyond * drops.outside
        sharp = 1 - drops.softness
        highlight = smoothstep(1 - ((x + 0.25) ** 2 + (y - 0.35) ** 2) / (0.04 + 0.3 * drops.softness))
        view = view * (1 - 0.4 * sharp * distance**4)[..., None] + (0.6 * sharp * glint * highlight)[..., None]
        return below[0] + mask[..., None] * (view - below[0]), below[1] + mask * (1 - below[1])

    return jax.lax.fori_loop(0, SHEETS, add_sheet, (jnp.zeros_like(blurred), jnp.zeros((height, width))))
