"""The mixture of sources that a run's settings ask for, as feeds for training and validation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from prrn_jax.degrade import Recipe
from prrn_jax.errors import UserError
from prrn_jax.sources.feed import Feed
from prrn_jax.sources.kinds import KINDS
from prrn_jax.sources.settings import Data, Ingredient
from prrn_jax.sources.source import Catalogue
from prrn_jax.sources.stored import open_real_rain

log = logging.getLogger(__name__)
_VALIDATION_BATCH = 4


@dataclass(frozen=True)
class Feeds:
    """A run's data."""

    train: Feed
    validation: Feed
    data_sets: list[str]  # their full names, which change when the photos do
    fingerprints: tuple[int, ...]


def _chosen(data: Data) -> list[Ingredient]:
    given = [ingredient for ingredient in data.ingredients if ingredient.folder] or [Ingredient("clean")]
    if not any(ingredient.share for ingredient in given):
        raise UserError(f"Every folder's share is 0. Raise --config.data.{given[0].kind}_share.")
    return [ingredient for ingredient in given if ingredient.share]


def open_feeds(
    data: Data,
    recipe: Recipe,
    *,
    batch_size: int,
    seed: int,
    with_real: bool = False,
    resumed: Sequence[str] = (),
    init_from: str = "",
) -> Feeds:
    """Build the data sets if need be, and open them. A run that resumes must get those that it had."""
    catalogue = Catalogue(data, recipe, resumed, init_from)
    supplies = [
        supply._replace(share=supply.share * ingredient.share)
        for ingredient in _chosen(data)
        for supply in KINDS[ingredient.kind](ingredient.folder, catalogue)
        if supply.share
    ]
    real = open_real_rain(catalogue, trained_on=with_real) if data.real_dir else None
    if resumed and catalogue.data_sets != list(resumed):
        catalogue.refuse_other_photos()
    names, train, validation, shares, rains = zip(*supplies, strict=True)
    if len(supplies) > 1:
        parts = (f"{share / sum(shares):.0%} {name}" for name, share in zip(names, shares, strict=True))
        log.info("The batches are %s.", ", ".join(parts))
    return Feeds(
        Feed(train, shares, batch_size, seed, data.reuse, real if with_real else None, rains=rains),
        Feed(validation, shares, _VALIDATION_BATCH, seed=0, rains=rains),
        catalogue.data_sets,
        tuple(catalogue.fingerprints),
    )
