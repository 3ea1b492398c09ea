"""Crops of stored pictures: pairs, and unpaired real rain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from prrn_jax.datasets import REAL_BUILDERS, RealRain
from prrn_jax.sources.crops import crop_together
from prrn_jax.sources.settings import Data
from prrn_jax.sources.source import Catalogue, Rain, Supply


@dataclass(frozen=True)
class Stored:
    """A `Source` of the same crop of each of a record's `fields`. The first is the input, and the last its target."""

    records: Sequence[Any]
    fields: tuple[str, ...]
    crop: int
    turns: bool = False

    def cut(self, record: Any, rng: np.random.Generator) -> np.ndarray:
        """The 8-bit crops, stacked."""
        return crop_together([record[name] for name in self.fields], self.crop, rng, turns=self.turns)

    def finish(self, cut: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Convert them to float."""
        return cut[0] / 255, cut[-1] / 255


def stored_pairs(builder: Any, target: str, data: Data, share: float = 1.0) -> Supply:
    """A builder's `rainy` pictures with their `target` field."""
    fields = ("rainy", target)
    train = Stored(builder.records("train", fields), fields, data.crop, data.turns)
    return Supply(builder.name, train, Stored(builder.records("test", fields), fields, data.crop), share)


def open_rainy_photos(folder: str, catalogue: Catalogue) -> list[Supply]:
    """Real rainy photos with no ground truth, from which only the judge can learn. Every tenth is held out."""
    builder = catalogue.take(RealRain(folder=folder, **catalogue.cache))
    parts = ("train[10%:]", "train[:10%]") if builder.info.splits["train"].num_examples >= 10 else ("train", "train")
    train, validation = (Stored(builder.records(part, ["rainy"]), ("rainy",), catalogue.data.crop) for part in parts)
    return [Supply("real rainy photos", train, validation, rain=Rain.UNPAIRED)]


def open_real_rain(catalogue: Catalogue, *, trained_on: bool) -> Stored:
    """The unpaired photos in `data.real_dir`."""
    data = catalogue.data
    builder = REAL_BUILDERS[data.real_set](folder=data.real_dir, **catalogue.cache)
    records = catalogue.take(builder, trained_on=trained_on).records(builder.SPLIT, ["rainy"])
    return Stored(records, ("rainy",), data.crop, data.turns)
