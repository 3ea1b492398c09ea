"""Rendered streaks, and blocks of close rain (paper §2.2).

The plane is cut into cells that lie along the rain, and each cell may hold one streak. A pixel only looks at
its own cell, so the cost does not depend on the number of streaks; several sheets of cells let them overlap.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from prrn_jax.degrade.chance import (
    Dice,
    Grid,
    Map,
    cell_bits,
    four_units,
    gaussian,
    scramble,
    smooth_noise,
    smoothstep,
    turned,
    unit,
)
from prrn_jax.degrade.recipe import BlockRecipe, CurtainRecipe, StreakRecipe


class Streaks(NamedTuple):
    """One population of streaks. Each streak varies about these values."""

    angles: Array  # radians from vertical, one for each sheet
    width: Array
    length: Array
    opacity: Array  # 0 for no streaks
    density: Array
    scatter: Array  # radians by which a streak may leave its sheet's direction
    flicker: Array  # depth of the oscillation along a streak (Garg and Nayar 2006)
    taper: Array  # share of each half that fades out
    variety: Array  # how much fainter than `opacity` a streak may be
    seed: Array
    crispness: Array  # 1 for a smooth profile; more flattens its top and steepens its edges


def draw_streaks(
    dice: Dice, recipe: StreakRecipe, *, angle: Array, scale: Array, sheets: int = 3, spread: float = 0.06
) -> Streaks:
    """Pick one population, whose `sheets` leave the fall's `angle` by about `spread` radians."""
    return Streaks(
        angles=angle + spread * dice.uniform((0.2, 1.2)) * gaussian(dice.uniform(count=sheets)),
        width=scale * dice.log_uniform(recipe.width),
        length=scale * dice.log_uniform(recipe.length),
        opacity=dice.chance(recipe.chance) * dice.log_uniform(recipe.opacity),
        density=dice.log_uniform(recipe.density),
        scatter=0.1 * dice.uniform() ** 2,
        flicker=0.8 * dice.uniform() ** 2,
        taper=dice.uniform((0.15, 1.0)),
        variety=dice.uniform((0.4, 0.9)),
        seed=dice.seed(),
        crispness=jnp.ones(()),
    )


def as_spray(specks: Streaks, chosen: Array) -> Streaks:
    """If `chosen`, the specks as what flies off where rain lands: finer, longer, and going every way."""
    fan = jnp.pi / len(specks.angles)
    spray = specks._replace(
        angles=specks.angles + fan * jnp.arange(len(specks.angles)),
        scatter=jnp.tan(fan / 2),
        width=0.7 * specks.width,
        length=1.5 * specks.length + 4 * specks.width,
        density=jnp.sqrt(specks.density),
    )
    return jax.tree.map(lambda flying, falling: jnp.where(chosen, flying, falling), spray, specks)


def _wave(phase: Map) -> Map:
    """Nearly a raised cosine with period 1, at a fraction of its cost."""
    return smoothstep(jnp.abs(2 * (phase - jnp.floor(phase)) - 1))


def _sheet(streaks: Streaks, grid: Grid, index: Array) -> Map:
    along, across = turned(grid, streaks.angles[index])
    cell_width = 8.5 * streaks.width + 1.5 * streaks.scatter * streaks.length
    cell_length = 1.6 * streaks.length + 2
    across = across * (1 / cell_width) + 0.37 * index
    column = jnp.floor(across)
    along = along * (1 / cell_length) + unit(cell_bits(streaks.seed, column, index))
    row = jnp.floor(along)

    bits = cell_bits(streaks.seed + 1, column, row, index)
    size, focus, glint, lean = four_units(scramble(bits))
    left, top, phase, rate = four_units(scramble(bits + 1))
    half_length = 0.5 * streaks.length * (0.45 + 1.05 * size) + 0.5
    radius = jnp.maximum(2.6 * streaks.width * (0.65 + 0.75 * focus * focus), 1.0)
    slope = streaks.scatter * (2 * lean - 1)

    y = (along - row - 0.5) * cell_length - (2 * top - 1) * (0.5 * cell_length - half_length)
    room = jnp.maximum(0.5 * cell_width - radius - jnp.abs(slope) * half_length, 0)
    x = (across - column - 0.5) * cell_width - (2 * left - 1) * room - slope * y
    y = y / half_length

    # No edge is steeper than a pixel allows.
    steepness = jnp.clip(streaks.crispness, 1, jnp.maximum(0.7 * radius, 1))
    profile = jnp.minimum(jnp.maximum(1 - (x / radius) ** 2, 0) ** 2 * steepness, 1)
    ends = smoothstep((1 - jnp.abs(y)) * (1 / streaks.taper))
    flicker = 1 - streaks.flicker * _wave(y * (0.4 + 3 * rate * rate) + phase)
    opacity = streaks.opacity * (1 - streaks.variety * (1 - glint * glint)) * (1.15 - 0.4 * focus)
    return jnp.where(unit(bits) < streaks.density, opacity * profile * ends * flicker, 0)


def rendered_streaks(streaks: Streaks, grid: Grid) -> Map:
    """The population's share of the rain pattern Rp."""
    return jax.lax.fori_loop(
        0,
        len(streaks.angles),
        lambda index, rain: rain + _sheet(streaks, grid, index),
        jnp.zeros_like(grid[0]),
    )


class Curtain(NamedTuple):
    """Rain so dense that its streaks merge into fibres."""

    angle: Array
    width: Array
    length: Array
    opacity: Array  # 0 for no curtain
    seed: Array


def draw_curtain(dice: Dice, recipe: CurtainRecipe, *, angle: Array, scale: Array) -> Curtain:
    """Pick a curtain that falls at `angle`, in a photo enlarged by `scale`."""
    return Curtain(
        angle=angle,
        width=scale * dice.log_uniform(recipe.width),
        length=scale * dice.log_uniform(recipe.length),
        opacity=dice.chance(recipe.chance) * dice.log_uniform(recipe.opacity),
        seed=dice.seed(),
    )


def rendered_curtain(curtain: Curtain, grid: Grid) -> Map:
    """The curtain's share of the rain pattern Rp: noise at two scales, drawn out along the fall."""

    def fibres(index: int, size: float) -> Map:
        along, across = turned(grid, curtain.angle + 0.03 * index)
        along, across = along / (size * curtain.length), across / (size * curtain.width)
        return smooth_noise(curtain.seed + index, along + 0.38 * across, across)  # sheared, so that no rows show

    level = jnp.maximum(1.2 * fibres(0, 1.0) + 0.8 * fibres(1, 1.7) - 0.5, 0)
    return curtain.opacity * level * level


class Blocks(NamedTuple):
    """Wide, soft clumps of close rain."""

    angle: Array
    width: Array
    stretch: Array
    opacity: Array  # 0 for no blocks
    threshold: Array
    seed: Array


def draw_blocks(dice: Dice, recipe: BlockRecipe, *, angle: Array, scale: Array) -> Blocks:
    """Pick blocks that fall at `angle`, in a photo enlarged by `scale`."""
    return Blocks(
        angle=angle,
        width=scale * dice.log_uniform(recipe.width),
        stretch=dice.uniform((2.0, 7.0)),
        opacity=dice.chance(recipe.chance) * dice.log_uniform(recipe.opacity),
        threshold=dice.uniform((0.55, 0.75)),
        seed=dice.seed(),
    )


def rendered_blocks(blocks: Blocks, grid: Grid) -> Map:
    """The blocks' share of the rain pattern Rp: soft clumps, combed into fibres along the fall."""
    along, across = turned(grid, blocks.angle)
    along, across = along / (blocks.width * blocks.stretch), across / blocks.width
    fibres = smooth_noise(blocks.seed + 1, 1.5 * along, 6 * across)
    clumps = 0.85 * smooth_noise(blocks.seed, along, across) + 0.15 * fibres
    return blocks.opacity * smoothstep((clumps - blocks.threshold) / 0.3) * (0.6 + 0.4 * fibres)
