"""Rendered rain beside the user's own, so that a model does not forget other rain while it learns theirs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prrn_jax.datasets import CleanPhotos
from prrn_jax.media import depth as depth_maps
from prrn_jax.media.images import shrink
from prrn_jax.sources.rendered import SPLITS, FreshRain, Photos, photo_settings
from prrn_jax.sources.source import Catalogue, Supply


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


def truths_and_scenes(pairs: Any, catalogue: Catalogue) -> Photos:
    """Clean pictures for a run that has no photos, from the builder of its `pairs`."""
    scenes = catalogue.take(CleanPhotos(scenes_only=True, **photo_settings("", catalogue)))
    return {
        split: _TruthsAndScenes(
            pairs.records(split, ["target"]), scenes.records(split, ["clean", "depth"]), catalogue.data.max_side
        )
        for split in SPLITS
    }


def rehearsal_of(photos: Photos, catalogue: Catalogue) -> Supply:
    """Fresh rain on these, with the share `data.rehearsal`."""
    data = catalogue.data
    train, validation = (FreshRain(photos[split], catalogue.recipe, data.target, data.crop) for split in SPLITS)
    return Supply("rehearsal", train, validation, data.rehearsal)
