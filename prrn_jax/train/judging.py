"""What the judge is taught: each pair gives a wet and a dry picture, and their difference says what rain it is."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from einops import reduce

from prrn_jax.model.filters import box_sum, fine_detail
from prrn_jax.model.judge import CELL, LOOKS, SKETCH, Verdict
from prrn_jax.model.network import Output
from prrn_jax.model.steering import Traits, halved, traits_of, visible_pixels
from prrn_jax.model.unet import fold
from prrn_jax.sources.feed import Batch
from prrn_jax.sources.source import Rain

_CORNER_CHANCE = 0.2
_FAINT = np.array([1.5 / 255, 4 / 255])  # the change by streaks and by drops at which a cell counts as half wet
_LEAST_OF_STREAKS, _LEAST_OF_DROPS = 120, 1500  # pixels that must show before a picture counts as wet
_SLANT = np.array([0.5, 2.0])  # the weights of a direction's cosine and sine
_ONLY_WET = 0.25  # the share of real "rainy" photos that show wet ground and no rain
_TRUST_IN_LIFTED = 0.25  # a lifted frame keeps some of its rain


class Cases(NamedTuple):
    """The wet pictures of a batch and then its dry ones, with the truth about streaks and drops, and its weight."""

    pictures: jax.Array
    wet: jax.Array  # (n, 2)
    weight: jax.Array  # (n, 2)
    mislabelled: jax.Array  # (n,), the chance that it counts as wet although it is not
    wet_cells: jax.Array  # (n, rows, columns, 2)
    sketches: jax.Array  # (n, rows, columns, SKETCH**2)
    cell_weight: jax.Array  # (n,)
    traits: Traits  # of the wet half
    trait_weight: jax.Array


def _one_corner(seed: jax.Array, side: int) -> jax.Array:
    """Where the rain stays: mostly everywhere."""
    chance, y, x, reach = jax.random.uniform(jax.random.key(seed), (4,))
    rows, columns = jnp.indices((side, side)) / side
    distance = jnp.hypot(rows - jnp.round(y), columns - jnp.round(x))
    return jnp.where(chance < _CORNER_CHANCE, jnp.clip((0.3 + 0.35 * reach - distance) * 10, 0, 1), 1)


def _outstanding_pixels(rain: jax.Array, dry: jax.Array) -> jax.Array:
    """How many the rain changes by more than the ground's own texture. A judge can only guess at the rest."""
    rain, detail = halved(rain), fine_detail(halved(dry.mean(-1))[..., None], None)
    texture = jnp.sqrt(box_sum(detail**2, 2, outside="edge")[..., 0] / 25)
    return 4 * (jnp.abs(rain) > _FAINT[1] + 0.7 * texture).sum((1, 2))


def cases_of(batch: Batch) -> Cases:
    """The pictures to judge, and the right answers."""
    drops, unpaired = batch.rain == Rain.DROPS, batch.rain == Rain.UNPAIRED
    kept = jax.vmap(_one_corner, (0, None))(batch.seed, batch.input.shape[1])
    change = (batch.input - batch.target) * jnp.where(batch.rain[:, None, None] == Rain.LIFTED, 1, kept)[..., None]
    rain, kind = change.mean(-1), jnp.stack([~drops, drops], -1).astype(jnp.float32)
    power = reduce(rain**2, "b (h i) (w j) -> b h w 1", "mean", i=CELL, j=CELL)
    wet_cells = kind[:, None, None] * power / (power + _FAINT**2)

    sketches = fold(reduce(rain, "b (h i) (w j) -> b h w 1", "mean", i=CELL // SKETCH, j=CELL // SKETCH), SKETCH)
    sketches = jnp.arcsinh(25 * sketches)

    shows = unpaired | jnp.where(
        drops, visible_pixels(rain / 2.5) > _LEAST_OF_DROPS, _outstanding_pixels(rain, batch.target) > _LEAST_OF_STREAKS
    )
    # A real rainy photo may have drops too, and rain that hardly shows counts neither way.
    wet_weight = jnp.where(kind > 0, shows[:, None], ~unpaired[:, None]).astype(jnp.float32)
    trust = jnp.where(batch.rain == Rain.LIFTED, _TRUST_IN_LIFTED, 1.0) * ~unpaired
    counted = jnp.ones(len(rain)) if batch.weight is None else batch.weight
    return Cases(
        pictures=jnp.concatenate([batch.target + change, batch.target]),
        wet=jnp.concatenate([kind, 0 * kind]),
        weight=jnp.concatenate([wet_weight, trust[:, None] * jnp.ones(2)]) * jnp.tile(counted, 2)[:, None],
        mislabelled=jnp.concatenate([_ONLY_WET * unpaired, 0 * trust]),
        wet_cells=jnp.concatenate([wet_cells, 0 * wet_cells]),
        sketches=jnp.concatenate([sketches, 0 * sketches]),
        cell_weight=jnp.concatenate([~unpaired, trust]) * jnp.tile(counted, 2),
        traits=traits_of(rain),
        trait_weight=(shows & ~drops & ~unpaired) * counted,
    )


def small_cases(batch: Batch, side: int) -> Cases:
    """Of pictures as small as icons, whose cells meet their edges: pieces, and every other dry picture reduced."""
    start = (batch.input.shape[1] - side) // 2
    wet, dry = (pictures[:, start : start + side, start : start + side] for pictures in (batch.input, batch.target))
    known = batch.rain != Rain.UNPAIRED  # a piece of a real photo may have none of its rain
    cases = cases_of(
        batch._replace(input=wet, target=dry, weight=known * (1.0 if batch.weight is None else batch.weight))
    )
    reduced = jax.image.resize(batch.target, dry.shape, "linear")
    chosen = jnp.where(batch.seed[:, None, None, None] % 2 == 0, reduced, dry)
    return cases._replace(pictures=cases.pictures.at[len(dry) :].set(chosen))


def judge_losses(output: Output, cases: Cases) -> dict[str, jax.Array]:
    """Of the verdicts, of each cell's suspicion, sketch and slant, and of the traits; and the share of errors."""
    numbers = jnp.asarray(output.codes)[:, 0]
    verdicts = optax.sigmoid_binary_cross_entropy(numbers[:, :2], cases.wet)
    chance = cases.mislabelled[:, None]
    verdicts = -jnp.logaddexp(jnp.log(chance), jnp.log1p(-chance) - verdicts)
    cells = optax.sigmoid_binary_cross_entropy(output.images[..., :2], cases.wet_cells).mean((1, 2, 3))
    sketches = ((output.images[..., -(SKETCH**2) :] - cases.sketches) ** 2).mean((1, 2, 3))
    count = len(cases.trait_weight)
    found = Verdict.of(numbers[:count]).traits
    errors = jnp.abs(found.direction - cases.traits.direction) @ _SLANT + jnp.abs(found.size - cases.traits.size)
    # From the verdict alone the judge does not learn the slant, so each wet cell's first two looks must tell it too.
    slips = jnp.abs(output.images[:count, ..., LOOKS : LOOKS + 2] - 0.8 * cases.traits.direction[:, None, None])
    slants = (slips @ _SLANT * cases.wet_cells[:count, ..., 0]).mean((1, 2))
    return {
        "slants": (slants * cases.trait_weight).mean(),
        "verdicts": (verdicts * cases.weight).mean(),
        "cells": (cells * cases.cell_weight).mean(),
        "sketches": (sketches * cases.cell_weight).mean(),
        "traits": (errors * cases.trait_weight).mean(),
        "wrong": (((numbers[:, :2] > 0) != cases.wet) * cases.weight).mean(),
    }
