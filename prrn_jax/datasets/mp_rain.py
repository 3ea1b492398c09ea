"""MPRain (paper §2) as stored pairs, and the photos alone for rain that is made at every step."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from prrn_jax.datasets.base import Builder, Example, as_png, held_out, picture_feature
from prrn_jax.datasets.sources import (
    Source,
    luminance_ratio,
    photo_sources,
    rain_on,
    scene_sources,
    share_out,
)
from prrn_jax.degrade import RECIPES, Recipe
from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.files import file_digest

log = logging.getLogger(__name__)
STAND_IN_SCENES = 48
STAND_IN_PAIRS = 192
PHOTO_PAIRS = 5000
_FIRST_TEST_SCENE = 1_000_000


class CleanPhotos(Builder):
    """Clean photos and built-in scenes with their depth, split by photo."""

    def __init__(
        self,
        *,
        clean_dir: str | Path = "",
        scenes: int = 0,
        depth_model: str = "",
        max_side: int = 1024,
        settings: Any = None,
        **kwargs: Any,
    ) -> None:
        self._photos = photo_sources(Path(clean_dir), depth_model=depth_model) if clean_dir else []
        self._scenes, self._max_side = scenes or (0 if clean_dir else STAND_IN_SCENES), max_side
        if not clean_dir:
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
        super().__init__((files, self._scenes, max_side, settings), **kwargs)

    def _features(self) -> dict[str, Any]:
        depth = tfds.features.Tensor(shape=(None, None), dtype=np.float16, encoding="zlib")
        return {"source": tfds.features.Text(), "clean": picture_feature(), "depth": depth}

    def _split_sources(self) -> dict[str, list[Source]]:
        readable = self._survey([[photo.path] for photo in self._photos if photo.path])
        photos = [self._photos[index] for index in readable]
        test = held_out([photo.identity for photo in photos])
        test_scenes = max(self._scenes // 12, 0 if test else 1)
        self.info.metadata["fingerprints"] = [
            readable[index] for index in readable if self._photos[index].identity not in test
        ]
        splits = {
            "train": [photo for photo in photos if photo.identity not in test] + scene_sources(range(self._scenes)),
            "test": [photo for photo in photos if photo.identity in test]
            + scene_sources(range(_FIRST_TEST_SCENE, _FIRST_TEST_SCENE + test_scenes)),
        }
        self.info.metadata["depth_source"] = dict(Counter(s.depth_source for split in splits.values() for s in split))
        return splits

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {name: self._generate_examples(sources) for name, sources in self._split_sources().items()}

    def _generate_examples(self, jobs: Any) -> Any:
        for source in jobs:
            image, depth = source.load(self._max_side)
            yield (
                source.identity,
                {"source": source.name, "clean": as_png(image), "depth": depth.astype(np.float16)},
            )


def _pair_examples(job: tuple[Source, int], **settings: Any) -> Iterator[Example]:
    source, count = job
    for index, sample in enumerate(rain_on(source, count=count, **settings)):
        pictures = {name: as_png(getattr(sample, name)) for name in ("rainy", "rain_free", "clean")}
        yield (
            f"{source.identity}-{index}",
            {"source": source.name, "depth": sample.depth.astype(np.float16), **pictures},
        )


class MpRain(CleanPhotos):
    """MPRain: photos under synthetic haze, noise, gamma, streaks, drops and blocks (Li et al., IJCAI 2024)."""

    def __init__(
        self,
        *,
        recipe: str | Recipe = "paper",
        pairs: int = 0,
        seed: int = 0,
        beam: bool = False,
        **kwargs: Any,
    ) -> None:
        if isinstance(recipe, str) and recipe not in RECIPES:
            raise UserError(f"There is no recipe {recipe!r}. Choose one of {', '.join(RECIPES)}.")
        self._recipe = RECIPES[recipe] if isinstance(recipe, str) else recipe
        self._pairs = pairs or (PHOTO_PAIRS if kwargs.get("clean_dir") else STAND_IN_PAIRS)
        self._seed, self._beam = seed, beam
        super().__init__(settings=(self._recipe, self._pairs, seed), **kwargs)

    def _features(self) -> dict[str, Any]:
        return super()._features() | {"rainy": picture_feature(), "rain_free": picture_feature()}

    def _download_config(self) -> Any:
        config = super()._download_config()
        if self._beam:  # Beam's default runner would download a binary first
            runners = import_extra("apache_beam.runners.portability.fn_api_runner", extra="beam", purpose="data.beam")
            config.beam_runner = runners.FnApiRunner()
        return config

    @property
    def _settings(self) -> dict[str, Any]:
        return {"recipe": self._recipe, "seed": self._seed, "max_side": self._max_side}

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        sources = self._split_sources()
        totals = {"train": self._pairs, "test": max(self._pairs // 20, 16)}
        jobs = {name: share_out(sources[name], total) for name, total in totals.items()}
        ratios = [luminance_ratio(s) for source, n in jobs["test"] for s in rain_on(source, count=n, **self._settings)]
        self.info.metadata.update(recipe=dataclasses.asdict(self._recipe), luminance_ratio=float(np.mean(ratios)))
        return {name: self._generate_examples(split) for name, split in jobs.items()}

    def _generate_examples(self, jobs: Any) -> Any:
        examples = partial(_pair_examples, **self._settings)
        if not self._beam:
            return chain.from_iterable(map(examples, jobs))
        beam = import_extra("apache_beam", extra="beam", purpose="data.beam")
        return beam.Create(jobs) | beam.FlatMap(examples)
