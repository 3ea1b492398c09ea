"""Rendered rain on clean photos: stored as MPRain, or made anew at every step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.datasets import CleanPhotos, MpRain
from prrn_jax.datasets.mp_rain import PAIR_SIDE
from prrn_jax.degrade import Recipe, Sample, Scene, draw, render
from prrn_jax.degrade.recipe import Range
from prrn_jax.sources.crops import crop_scene
from prrn_jax.sources.source import Catalogue, Supply
from prrn_jax.sources.stored import stored_pairs

MARGIN = 8  # pixels rendered around a crop, so that blur and JPEG see what they would in a whole photo
SPLITS = ("train", "test")
Photos = dict[str, Sequence[Any]]  # each split's records with `clean` and `depth`


def as_stored(sample: Sample, target: str) -> tuple[jax.Array, jax.Array]:
    """A sample's rainy picture and its `target` field, without the margin and rounded to 8 bits as in a file."""
    rainy, dry = (
        jnp.round(picture[MARGIN:-MARGIN, MARGIN:-MARGIN] * 255) / 255
        for picture in (sample.rainy, getattr(sample, target))
    )
    return rainy, dry


@dataclass(frozen=True)
class FreshRain:
    """A `Source` that rains on crops of records with `clean` and `depth`."""

    records: Sequence[Any]
    recipe: Recipe
    target: str  # the field of the sample to learn
    crop: int
    defocus_chance: float = 0.0  # of the scene's being out of focus
    defocus: Range = (0.55, 3.0)  # its standard deviation in pixels

    def cut(self, record: Any, rng: np.random.Generator) -> tuple[Scene, np.ndarray]:
        """A scene, and the key of its weather."""
        scene = crop_scene(record["clean"], record["depth"], self.crop + 2 * MARGIN, rng)
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        if self.defocus_chance and rng.random() < self.defocus_chance:
            sigma = np.exp(rng.uniform(*np.log(self.defocus)))
            scene = scene._replace(image=cv2.GaussianBlur(scene.image, (0, 0), sigma))
        return scene, key

    def finish(self, cut: tuple[Scene, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Render the rain."""
        scene, key = cut
        return as_stored(render(scene, draw(key, self.recipe)), self.target)


def photo_settings(folder: str, catalogue: Catalogue) -> dict[str, Any]:
    """The arguments of the builders that read clean photos."""
    settings = {name: getattr(catalogue.data, name) for name in ("scenes", "depth_model", "max_side")}
    return {"clean_dir": folder, **settings, **catalogue.cache}


def clean_photos(folder: str, catalogue: Catalogue) -> Photos:
    """The photos in `folder`, and the built-in scenes beside them."""
    builder = catalogue.take(CleanPhotos(**photo_settings(folder, catalogue)))
    return {split: builder.records(split, ("clean", "depth")) for split in SPLITS}


def _mp_rain(folder: str, catalogue: Catalogue) -> MpRain:
    """Parts of photos with room for the crop, unless a run that resumes has whole photos."""
    data = catalogue.data
    builder = partial(
        MpRain, recipe=catalogue.recipe, pairs=data.pairs, beam=data.beam, **photo_settings(folder, catalogue)
    )
    side = max(PAIR_SIDE, 2 * data.crop)
    if not catalogue.resumed:
        return builder(pair_side=None if side == PAIR_SIDE else side)
    parts = builder(pair_side=side)
    return parts if parts.info.full_name in catalogue.resumed else builder(pair_side=0)


def open_clean_photos(folder: str, catalogue: Catalogue) -> list[Supply]:
    """Rain on the photos in `folder`, or on built-in scenes if that is empty."""
    data = catalogue.data
    if not data.fresh:
        return [stored_pairs(catalogue.take(_mp_rain(folder, catalogue)), data.target, data)]
    photos = clean_photos(folder, catalogue)
    train, validation = (FreshRain(photos[split], catalogue.recipe, data.target, data.crop) for split in SPLITS)
    return [Supply("fresh rain", train, validation)]
