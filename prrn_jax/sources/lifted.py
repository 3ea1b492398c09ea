"""Real rain from clips: the lifted pairs themselves, and their rain laid over clean photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import jax
import numpy as np

from prrn_jax.datasets import LiftedClips
from prrn_jax.degrade import draw, render
from prrn_jax.sources.crops import varied_crop
from prrn_jax.sources.rehearsal import rehearsal_of, truths_and_scenes
from prrn_jax.sources.rendered import FreshRain, as_stored, clean_photos
from prrn_jax.sources.source import Catalogue, Rain, Supply
from prrn_jax.sources.stored import Stored

_LAID_SHARE = 0.75  # of the clips' share; the rest is the pairs
_LAYERS = 3  # of one clip, that go with a photo
_COMBINATIONS = 32  # of layers, for each photo
_MOST_GAIN = 10.0  # beyond which a faint layer's compression would show


def _rainy_corner(layer: np.ndarray, size: Sequence[int], rng: np.random.Generator) -> tuple[int, int]:
    """The wettest of a few places, since lifting misses the rain in some."""
    corners = rng.integers(np.maximum(np.subtract(layer.shape, size), 0) + 1, size=(3, 2)).tolist()
    return tuple(max(corners, key=lambda at: np.minimum(layer[at[0] :, at[1] :][: size[0] : 2, : size[1]], 8).sum()))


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


def laid_pattern(layers: Sequence[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """A square of rain from parts of these layers: scaled, drawn out along the fall, tilted and made stronger."""
    scale, stretch = np.exp(rng.normal(-0.15, 0.42)).clip(0.4, 3.2), np.exp(rng.uniform(-0.2, 1.1) * rng.random())
    tilt, mirror = rng.normal(0, rng.choice([8, 28], p=[0.7, 0.3])), rng.choice([1, -1])
    side = int(size * (abs(np.cos(np.radians(tilt))) + abs(np.sin(np.radians(tilt))))) + 2
    pattern = np.zeros((side, side), np.float32)
    for number in range(rng.choice([1, 2, 3, 6], p=[0.25, 0.3, 0.25, 0.2])):
        layer, zoom = layers[number % len(layers)], scale * rng.uniform(0.8, 1.2)
        height, width = max(round(side / zoom / stretch), 2), max(round(side / zoom), 2)
        top, left = _rainy_corner(layer, (height, width), rng)
        part = layer[top : top + height, left : left + width].astype(np.float32) / 255
        part = np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])), "wrap")
        part = cv2.resize(part, (side, height), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        pattern += cv2.resize(part, (side, side)) * rng.uniform(0.5, 1)
    turning = cv2.getRotationMatrix2D((side / 2, side / 2), tilt, 1)
    turning[:, 2] -= (side - size) / 2
    pattern = cv2.warpAffine(pattern, turning, (size, size), flags=cv2.INTER_CUBIC)[:, ::mirror]
    peak = max(float(np.percentile(layers[0][::3], 99.9)) / 255, 1e-3)
    gain = min(np.exp(rng.uniform(np.log(0.13), np.log(0.95))) / peak, _MOST_GAIN)
    return np.tanh(np.maximum(pattern - 0.3 / 255, 0) * gain).astype(np.float32)


@dataclass(frozen=True)
class LaidRain(FreshRain):
    """A `Source` like `FreshRain`, with lifted layers in the place of rendered streaks."""

    def cut(self, record: Any, rng: np.random.Generator) -> Any:
        """A scene that is at times out of focus, the key of its weather, and the rain."""
        scene, key = super().cut(record, rng)
        if rng.random() < 0.3:
            scene = scene._replace(image=cv2.GaussianBlur(scene.image, (0, 0), np.exp(rng.uniform(-0.6, 1.1))))
        return scene, key, laid_pattern(record["layers"], len(scene.image), rng)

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
        top, left = _rainy_corner(record["layer"], (span, span), rng)
        return varied_crop(
            [record[name][top : top + span, left : left + span] for name in self.fields], span, self.crop, rng
        )


def open_clips(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The rain of the clips in `folder`, with `data.rehearsal` of their share given to rendered rain."""
    data = catalogue.data
    lifted = catalogue.take(LiftedClips(folder=folder, **catalogue.cache))
    clean_dir = next((given.folder for given in data.ingredients if given.kind == "clean"), "")
    photos = clean_photos(clean_dir, catalogue) if clean_dir else truths_and_scenes(lifted, catalogue)

    def laid(split: str) -> LaidRain:
        records = _PhotosWithLayers(photos[split], lifted.records(split, ["layer"]), lifted.records(split, ["clip"]))
        return LaidRain(records, catalogue.recipe, data.target, data.crop)

    def pairs(split: str) -> LiftedPairs:
        return LiftedPairs(lifted.records(split, ["rainy", "target", "layer"]), ("rainy", "target"), data.crop)

    own = 1 - data.rehearsal
    return [
        Supply("lifted rain on photos", laid("train"), laid("test"), own * _LAID_SHARE),
        Supply("lifted pairs", pairs("train"), pairs("test"), own * (1 - _LAID_SHARE), Rain.LIFTED),
        rehearsal_of(photos, catalogue),
    ]
