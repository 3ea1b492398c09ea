"""Thumbnails of whole photos under haze, from which the atmosphere network learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.degrade import Scene
from prrn_jax.degrade.chance import dice_for
from prrn_jax.degrade.haze import draw_haze
from prrn_jax.degrade.pipeline import atmosphere
from prrn_jax.degrade.recipe import HazeRecipe
from prrn_jax.media import depth as depth_maps
from prrn_jax.media.images import shrink
from prrn_jax.media.pixels import to_float
from prrn_jax.sources.rendered import clean_photos
from prrn_jax.sources.source import Catalogue, Supply

CLEAR_SHARE = 0.3  # of the samples are left as they are, so that clear photos change little
_DEPTHS = 4  # a prior is a guess, so each photo gets several, and none can be learnt by heart
_KEPT = 2048  # small photos, of 0.2 MB each


class _SmallPhotos(Sequence[np.ndarray]):
    """Reduced photos, each with its depths as further channels."""

    def __init__(self, photos: Sequence[Any], side: int) -> None:
        self._photos, self._side, self._reduced = photos, side, lru_cache(_KEPT)(self._reduce)

    def _reduce(self, index: int) -> np.ndarray:
        record, rng = self._photos[index], np.random.default_rng(index)
        image, depth = shrink(record["clean"], self._side), shrink(to_float(record["depth"]), self._side)
        priors = (depth_maps.prior(image, rng) for _ in range(_DEPTHS - 1))
        return np.dstack([to_float(image), depth, *priors]).astype(np.float16)

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, index: Any) -> Any:
        return self._reduced(index)


@dataclass(frozen=True)
class HazyThumbnails:
    """A `Source` of photos under the recipe's haze and gamma, or some share of them, without noise or rain."""

    records: Sequence[np.ndarray]
    haze: HazeRecipe
    side: int

    def cut(self, record: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A random framing with one of its depths, and the key of its haze."""
        height, width = (max(1, round(side * rng.uniform(0.6, 1))) for side in record.shape[:2])
        top, left = rng.integers(np.subtract(record.shape[:2], (height, width)) + 1)
        colours = rng.permutation(3) if rng.random() < 0.3 else range(3)
        framed = record[top : top + height, left : left + width, [*colours, 3 + rng.integers(_DEPTHS)]]
        mirrored = framed[:, :: rng.choice([1, -1])].astype(np.float32)
        thumbnail = cv2.resize(mirrored, (self.side, self.side), interpolation=cv2.INTER_AREA)
        return thumbnail, rng.integers(2**32, size=2, dtype=np.uint32)

    def finish(self, cut: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """The hazy thumbnail and the clear one."""
        thumbnail, key = cut
        image, dice = thumbnail[..., :3], dice_for(key, ("haze", "amount"))
        haze, amount = draw_haze(dice["haze"], self.haze), dice["amount"]
        hazy, light = ~amount.chance(CLEAR_SHARE), amount.chance(0.4)
        haze = haze._replace(
            density=haze.density * hazy * jnp.where(light, amount.uniform((0.2, 1.0)), 1),
            luminance_ratio=haze.luminance_ratio * hazy * amount.chance(0.75),
            relative_noise=jnp.zeros(()),
        )
        return atmosphere(Scene.whole(image, thumbnail[..., 3]), haze)[0], image


def open_thumbnails(folder: str, catalogue: Catalogue) -> list[Supply]:
    """Thumbnails of the photos in `folder`, with the crop's side."""
    side = catalogue.data.crop
    train, validation = (
        HazyThumbnails(_SmallPhotos(photos, 2 * side), catalogue.recipe.haze, side)
        for photos in clean_photos(folder, catalogue).values()
    )
    return [Supply("hazy thumbnails", train, validation)]
