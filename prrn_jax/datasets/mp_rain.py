"""MPRain (paper §2) as stored pairs, and the photos alone for rain that is made at every step."""

import dataclasses
import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from prrn_jax.datasets.base import Builder, Example, Fields, as_png, held_out, picture_feature
from prrn_jax.datasets.clean import (
    SCENE_SIDE,
    Photo,
    list_photos,
    list_scenes,
    rain_on,
    share_out,
)
from prrn_jax.datasets.shards import Job, write_shard
from prrn_jax.degrade import RECIPES, Recipe
from prrn_jax.degrade.haze import luminance_ratio
from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.files import file_digest
from prrn_jax.media.images import shrunk_size
from prrn_jax.records import digest

log = logging.getLogger(__name__)
STAND_IN_SCENES = 48
STAND_IN_PAIRS = 192
PHOTO_PAIRS = 5000
PAIR_SIDE = 384
_FIRST_TEST_SCENE = 1_000_000
_PAIRS_IN_A_JOB = 8  # for which a photo is read once
Sizes = dict[Photo, tuple[int, int]]


def _photo_examples(source: Photo, max_side: int) -> list[Example]:
    image, depth = source.load(max_side)
    return [{"source": source.name, "clean": as_png(image, compress=False), "depth": depth.astype(np.float16)}]


def _pair_examples(source: Photo, **settings: Any) -> Iterator[Example]:
    for sample in rain_on(source, **settings):
        # Compression would spare little of these noisy pictures, and take most of the loader's time.
        pictures = {name: as_png(getattr(sample, name), compress=False) for name in ("rainy", "rain_free", "clean")}
        yield {"source": source.name, "depth": sample.depth.astype(np.float16), **pictures}


class CleanPhotos(Builder):
    """Clean photos and built-in scenes with their depth, split by photo."""

    def __init__(
        self,
        *,
        clean_dir: str | Path = "",
        scenes: int = 0,
        depth_model: str = "",
        max_side: int = 1024,
        scenes_only: bool = False,  # by choice, and not for want of photos
        **kwargs: Any,
    ) -> None:
        self._photos = list_photos(Path(clean_dir), depth_model=depth_model) if clean_dir else []
        self._scenes, self._max_side = scenes or (0 if clean_dir else STAND_IN_SCENES), max_side
        if not clean_dir and not scenes_only:
            log.warning(
                "No photos were given, so MPRain is made from built-in stand-in scenes. For a model of real photos, "
                "set data.clean_dir (clean_dir in builder_kwargs) to RESIDE's OTS folder or to your own photos."
            )
        digest_of = cache(file_digest)
        files = [
            (
                photo.name,
                photo.identity,
                [digest_of(path) for path in (photo.depth_map, photo.depth_model) if path],
            )
            for photo in self._photos
        ]
        super().__init__(self._contents((files, self._scenes, max_side), kwargs.get("data_dir")), **kwargs)

    def _contents(self, photos: tuple[Any, ...], data_dir: str | None) -> tuple[Any, ...]:
        """All that the records depend on."""
        return (*photos, None)

    def _features(self) -> dict[str, Any]:
        depth = tfds.features.Tensor(shape=(None, None), dtype=np.float16, encoding="zlib")
        return {"source": tfds.features.Text(), "clean": picture_feature(), "depth": depth}

    def _split_sources(self) -> dict[str, Sizes]:
        """Each split's photos and scenes, with their height and width once they are reduced."""
        readable = self._survey([[photo.path] for photo in self._photos if photo.path])
        photos = {self._photos[index]: found for index, found in readable.items()}
        test = held_out([photo.identity for photo in photos])
        self.info.metadata["fingerprints"] = [
            photos[photo].fingerprint for photo in photos if photo.identity not in test
        ]

        test_scenes = max(self._scenes // 12, 0 if test else 1)
        scenes = {"train": range(self._scenes), "test": range(_FIRST_TEST_SCENE, _FIRST_TEST_SCENE + test_scenes)}
        splits: dict[str, Sizes] = {"train": {}, "test": {}}
        for photo, found in photos.items():
            splits["test" if photo.identity in test else "train"][photo] = shrunk_size(found.size, self._max_side)
        for name, numbers in scenes.items():
            splits[name] |= dict.fromkeys(list_scenes(numbers), shrunk_size((SCENE_SIDE,) * 2, self._max_side))
        self.info.metadata["depth_source"] = dict(Counter(s.depth_source for split in splits.values() for s in split))
        return splits

    def _jobs(self) -> dict[str, dict[str, Job]]:
        return {
            split: {
                source.identity: Job(partial(_photo_examples, source, self._max_side), math.prod(size))
                for source, size in sizes.items()
            }
            for split, sizes in self._split_sources().items()
        }


def _recipe_of(recipe: str | Recipe | None, config: str | None) -> Recipe:
    """The recipe that `builder_kwargs` or the name after `mp_rain/` asks for."""
    named = [choice for choice in (recipe, config) if choice is not None]
    for choice in named:
        if isinstance(choice, str) and choice not in RECIPES:
            raise UserError(f"There is no recipe {choice!r}. Choose one of {', '.join(RECIPES)}.")
    recipes = {RECIPES[choice] if isinstance(choice, str) else choice for choice in named}
    if len(recipes) > 1:
        raise UserError(f"mp_rain/{config} names one recipe, and builder_kwargs another. Give one of them.")
    return recipes.pop() if recipes else RECIPES["paper"]


class MpRain(CleanPhotos):
    """MPRain: photos under synthetic haze, noise, gamma, streaks, drops and blocks (Li et al., IJCAI 2024)."""

    def __init__(
        self,
        *,
        recipe: str | Recipe | None = None,
        pairs: int = 0,
        pair_side: int | None = None,
        seed: int = 0,
        beam: bool = False,
        config: str | None = None,
        **kwargs: Any,
    ) -> None:
        """A pair is a part of its photo, of at most `pair_side` pixels each way, or with 0 the whole photo.

        By default that is `PAIR_SIDE`, unless the same pairs are already stored whole.
        """
        if pair_side is not None and pair_side < 0:
            raise UserError(f"pair_side must be a number of pixels, or 0 for whole photos, not {pair_side}.")
        self._recipe = _recipe_of(recipe, config)
        self._pairs = pairs or (PHOTO_PAIRS if kwargs.get("clean_dir") else STAND_IN_PAIRS)
        self._seed, self._beam, self._side = seed, beam, pair_side
        super().__init__(**kwargs)

    def _contents(self, photos: tuple[Any, ...], data_dir: str | None) -> tuple[Any, ...]:
        recipe = dataclasses.asdict(self._recipe)
        later = {name: recipe[name] for name in ("veil_stays", "downpour_glow", "spray_chance")}
        later["glass"] = self._recipe.glass.chance
        for name, used in later.items():
            if not used:  # the data set is then the one that 0.1.0 stored
                del recipe[name]
        whole = (*photos, (recipe, self._pairs, self._seed))
        if self._side is None:
            root = Path(data_dir or tfds.core.constants.DATA_DIR).expanduser()
            self._side = 0 if (root / self.name / digest(whole) / str(self.VERSION)).is_dir() else PAIR_SIDE
        return (*whole, self._side) if self._side else whole

    def _features(self) -> dict[str, Any]:
        return super()._features() | {"rainy": picture_feature(), "rain_free": picture_feature()}

    def _pair_jobs(self, sizes: Sizes, total: int) -> dict[str, Job]:
        settings = {"recipe": self._recipe, "seed": self._seed, "max_side": self._max_side, "side": self._side}
        together, jobs = _PAIRS_IN_A_JOB if self._side else 1, {}
        for source, share in share_out(list(sizes), total):
            pixels = math.prod(min(side, self._side or side) for side in sizes[source])
            for first in range(0, share, together):
                count = min(together, share - first)
                examples = partial(_pair_examples, source, first=first, count=count, **settings)
                jobs[f"{source.identity}-{first}"] = Job(examples, count * pixels, count)
        return jobs

    def _jobs(self) -> dict[str, dict[str, Job]]:
        totals = {"train": self._pairs, "test": max(self._pairs // 20, 16)}
        return {split: self._pair_jobs(sizes, totals[split]) for split, sizes in self._split_sources().items()}

    def _write(self, shards: Mapping[Path, Sequence[Job]], download_config: Any) -> None:
        if not self._beam:
            return super()._write(shards, download_config)
        beam = import_extra("apache_beam", extra="beam", purpose="data.beam")
        # Beam's default runner would download a binary first.
        runners = import_extra("apache_beam.runners.portability.fn_api_runner", extra="beam", purpose="data.beam")
        options = download_config.beam_options or beam.options.pipeline_options.PipelineOptions(flags=[])
        with beam.Pipeline(download_config.beam_runner or runners.FnApiRunner(), options) as pipeline:
            pipeline | beam.Create(shards.items()) | beam.MapTuple(partial(write_shard, features=self.info.features))

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        super()._download_and_prepare(dl_manager, download_config)
        ratios = [luminance_ratio(pair["rainy"], pair["clean"]) for pair in Fields(self, "test", ("rainy", "clean"))]
        self.info.metadata.update(
            recipe=dataclasses.asdict(self._recipe), pair_side=self._side, luminance_ratio=float(np.mean(ratios))
        )
