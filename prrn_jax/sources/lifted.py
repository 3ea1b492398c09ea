"""Real rain from clips: the lifted pairs themselves, and their rain laid over clean photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from prrn_jax.datasets import LiftedClips
from prrn_jax.degrade import draw, render
from prrn_jax.lift.laying import laid_patterns, rainy_corner
from prrn_jax.sources.crops import varied_crop
from prrn_jax.sources.rehearsal import rehearsal_of, truths_and_scenes
from prrn_jax.sources.rendered import FreshRain, as_stored, clean_photos
from prrn_jax.sources.source import Catalogue, Rain, Supply
from prrn_jax.sources.stored import Stored

_LAID_SHARE = 0.85  # of the clips' share; the rest is the pairs
_LAYERS = 3  # of one clip, that go with a photo
_COMBINATIONS = 32  # of layers, for each photo


class _PhotosWithLayers(Sequence[Any]):
    """Records with `clean`, `depth`, and a few `layers` of one clip."""

    def __init__(self, photos: Sequence[Any], layers: Sequence[Any], clips: Sequence[Any]) -> None:
        by_clip = defaultdict(list)
        for index, record in enumerate(clips):
            by_clip[record["clip"]].append(index)
        self._photos, self._layers, self._clips = photos, layers, list(by_clip.values())

    def __len__(self) -> int:
        return _COMBINATIONS * len(self._photos)

    def __getitem__(self, index: Any) -> Any:
        rng = np.random.default_rng(range(len(self))[index])
        chosen = rng.choice(self._clips[rng.integers(len(self._clips))], _LAYERS)
        return {**self._photos[index % len(self._photos)], "layers": [self._layers[n]["layer"] for n in chosen]}


@dataclass(frozen=True)
class LaidRain(FreshRain):
    """A `Source` like `FreshRain`, with lifted layers in the place of rendered streaks."""

    def cut(self, record: Any, rng: np.random.Generator) -> Any:
        """A scene, the key of its weather, and the rain."""
        scene, key = super().cut(record, rng)
        return scene, key, next(laid_patterns(record["layers"], len(scene.image), rng))

    def finish(self, cut: Any) -> tuple[jax.Array, jax.Array]:
        """Light and photograph it by the recipe."""
        scene, key, pattern = cut
        return as_stored(render(scene, draw(key, self.recipe), pattern), self.target)


@dataclass(frozen=True)
class LiftedPairs(Stored):
    """A `Source` of the rainier places of lifted pairs, varied since a clip has only one scene."""

    def cut(self, record: Any, rng: np.random.Generator) -> np.ndarray:
        """The 8-bit crops, stacked."""
        span = round(self.crop * (1 if rng.random() < 0.5 else np.exp(rng.uniform(-0.3, 0.7))))
        top, left = rainy_corner(record["layer"], (span, span), rng)
        return varied_crop(
            [record[name][top : top + span, left : left + span] for name in self.fields], span, self.crop, rng
        )


def open_clips(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The rain of the clips in `folder`, with `data.rehearsal` of their share given to rendered rain."""
    data = catalogue.data
    lifted = catalogue.take(LiftedClips(folder=folder, **catalogue.cache))
    clean_dir = data.folder_of("clean")
    photos = clean_photos(clean_dir, catalogue) if clean_dir else truths_and_scenes(lifted, catalogue)

    def laid(split: str) -> LaidRain:
        records = _PhotosWithLayers(photos[split], lifted.records(split, ["layer"]), lifted.records(split, ["clip"]))
        return LaidRain(records, catalogue.recipe, data.target, data.crop, defocus_chance=0.3)

    def pairs(split: str) -> LiftedPairs:
        return LiftedPairs(lifted.records(split, ["rainy", "target", "layer"]), ("rainy", "target"), data.crop)

    own = 1 - data.rehearsal
    return [
        Supply("lifted rain on photos", laid("train"), laid("test"), own * _LAID_SHARE),
        Supply("lifted pairs", pairs("train"), pairs("test"), own * (1 - _LAID_SHARE), Rain.LIFTED),
        rehearsal_of(photos, catalogue),
    ]
