"""Drops on a lens or a window: rendered by their optics on clean photos, and real pairs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prrn_jax.datasets import RainPairs
from prrn_jax.degrade import RECIPES, Recipe
from prrn_jax.sources.crops import varied_crop
from prrn_jax.sources.rendered import FreshRain, clean_photos
from prrn_jax.sources.source import Catalogue, Rain, Supply
from prrn_jax.sources.stored import Stored

_WINDOW_SHARE = 0.22
# From indoors, a drop's rim mirrors the dark room.
_IN_FOCUS: dict[str, Any] = {
    "focused_chance": 0.5,
    "aperture": (0.6, 1.2),
    "radius": (4.0, 24.0),
    "density": (0.2, 1.0),
    "sky": (0.1, 1.1),
    "rim": (0.6, 2.5),
    "glint_chance": 0.08,
}


@dataclass(frozen=True)
class VariedPairs(Stored):
    """A `Source` of scaled and recoloured crops, so that a few pairs are not learnt by heart."""

    def cut(self, record: Any, rng: np.random.Generator) -> np.ndarray:
        """The 8-bit crops, stacked."""
        span = round(self.crop * np.exp(rng.uniform(-0.35, 0.55)))
        return varied_crop([record[name] for name in self.fields], span, self.crop, rng, any_way_up=True)


def open_glass(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The photos in `folder` behind wet glass. `rain.glass` changes the drops, but for their chance.

    Some are seen as through a window on which the camera has focused: sharp drops before a soft scene.
    For those, `_IN_FOCUS` prevails over `rain.glass`.
    """
    glass, photos = RECIPES["glass"], clean_photos(folder, catalogue)
    lens = replace(glass, glass=replace(catalogue.recipe.glass, chance=glass.glass.chance))
    window = replace(lens, glass=replace(lens.glass, **_IN_FOCUS), camera=replace(lens.camera, sharpen_chance=0.6))

    def supply(name: str, share: float, recipe: Recipe, **defocus: Any) -> Supply:
        crop = catalogue.data.crop
        train, validation = (FreshRain(photos[split], recipe, "rain_free", crop, **defocus) for split in photos)
        return Supply(name, train, validation, share, Rain.DROPS)

    return [
        supply("rendered drops", 1 - _WINDOW_SHARE, lens),
        supply("rendered drops in focus", _WINDOW_SHARE, window, defocus_chance=0.9, defocus=(0.8, 6.0)),
    ]


def open_drop_pairs(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The pairs in `folder`, which show drops."""
    pairs, fields = catalogue.take(RainPairs(folder=folder, **catalogue.cache)), ("rainy", "target")
    train, validation = (VariedPairs(pairs.records(split), fields, catalogue.data.crop) for split in ("train", "test"))
    return [Supply("pairs with drops", train, validation, rain=Rain.DROPS)]
