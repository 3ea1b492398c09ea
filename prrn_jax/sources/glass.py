"""Drops on a lens or a window: rendered by their optics on clean photos, and real pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prrn_jax.datasets import RainPairs
from prrn_jax.degrade import RECIPES
from prrn_jax.sources.crops import varied_crop
from prrn_jax.sources.rendered import FreshRain, clean_photos
from prrn_jax.sources.source import Catalogue, Rain, Supply
from prrn_jax.sources.stored import Stored


@dataclass(frozen=True)
class VariedPairs(Stored):
    """A `Source` of scaled and recoloured crops, so that a few pairs are not learnt by heart."""

    def cut(self, record: Any, rng: np.random.Generator) -> np.ndarray:
        """The 8-bit crops, stacked."""
        span = round(self.crop * np.exp(rng.uniform(-0.35, 0.55)))
        return varied_crop([record[name] for name in self.fields], span, self.crop, rng, any_way_up=True)


def open_glass(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The photos in `folder` behind wet glass. `rain.glass` changes the drops, but for their chance."""
    glass = RECIPES["glass"]
    recipe = replace(glass, glass=replace(catalogue.recipe.glass, chance=glass.glass.chance))
    photos = clean_photos(folder, catalogue)
    train, validation = (FreshRain(photos[split], recipe, "rain_free", catalogue.data.crop) for split in photos)
    return [Supply("rendered drops", train, validation, rain=Rain.DROPS)]


def open_drop_pairs(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The pairs in `folder`, which show drops."""
    pairs, fields = catalogue.take(RainPairs(folder=folder, **catalogue.cache)), ("rainy", "target")
    train, validation = (VariedPairs(pairs.records(split), fields, catalogue.data.crop) for split in ("train", "test"))
    return [Supply("pairs with drops", train, validation, rain=Rain.DROPS)]
