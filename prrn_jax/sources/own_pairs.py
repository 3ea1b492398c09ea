"""The user's own pairs, and the rehearsal that keeps a model from forgetting other rain while it learns them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prrn_jax.datasets import CleanPhotos, RainPairs
from prrn_jax.media import depth as depth_maps
from prrn_jax.media.images import shrink
from prrn_jax.sources.rendered import FreshRain, photo_settings
from prrn_jax.sources.source import Catalogue, Supply
from prrn_jax.sources.stored import stored_pairs


class _TruthsAndScenes(Sequence[Any]):
    """Records with `clean` and `depth`: the pairs' ground truth and built-in scenes, as many of each."""

    def __init__(self, pairs: Sequence[Any], scenes: Sequence[Any], max_side: int) -> None:
        self._pairs, self._scenes, self._max_side = pairs, scenes, max_side

    def __len__(self) -> int:
        return 2 * max(len(self._pairs), len(self._scenes))

    def __getitem__(self, index: Any) -> Any:
        number, is_scene = divmod(range(len(self))[index], 2)
        if is_scene:
            return self._scenes[number % len(self._scenes)]
        truth = shrink(self._pairs[number % len(self._pairs)]["target"], self._max_side)
        return {"clean": truth, "depth": depth_maps.prior(truth, np.random.default_rng(number))}


def open_own_pairs(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The pairs in `folder`, with `data.rehearsal` of their share given to rendered rain."""
    data = catalogue.data
    pairs = catalogue.take(RainPairs(folder=folder, **catalogue.cache))
    supplies = [stored_pairs(pairs, "target", data, 1 - data.rehearsal)]
    if data.rehearsal:
        scenes = catalogue.take(CleanPhotos(scenes_only=True, **photo_settings("", catalogue)))

        def rehearsal(split: str) -> FreshRain:
            records = pairs.records(split, ["target"]), scenes.records(split, ["clean", "depth"])
            return FreshRain(_TruthsAndScenes(*records, data.max_side), catalogue.recipe, data.target, data.crop)

        supplies.append(Supply("rehearsal", rehearsal("train"), rehearsal("test"), data.rehearsal))
    return supplies
