"""Builders for the user's own folders: unpaired real rain, and pairs."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from prrn_jax.datasets.base import Builder, Example, as_png, held_out, picture_feature
from prrn_jax.datasets.shards import Job
from prrn_jax.errors import UserError
from prrn_jax.media.files import file_digest, list_images, printable
from prrn_jax.media.images import read_rgb
from prrn_jax.media.pairing import list_pairs


class RealRain(Builder):
    """Unpaired photos of real rain, upright and at their own size."""

    SPLIT = "train"

    def __init__(self, *, folder: str | Path = "", **kwargs: Any) -> None:
        self._folder = Path(folder)
        self._paths = self._find(folder)
        self._names = [printable(path.relative_to(folder).as_posix()) for path in self._paths]
        super().__init__((self._names, [file_digest(path) for path in self._paths]), **kwargs)

    def _find(self, folder: str | Path) -> list[Path]:
        if not folder:
            raise UserError("real_rain needs your rainy photos: pass builder_kwargs={'folder': ...}.")
        return list_images(Path(folder))

    def _features(self) -> dict[str, Any]:
        return {"source": tfds.features.Text(), "rainy": picture_feature()}

    def _jobs(self) -> dict[str, dict[str, Job]]:
        readable = self._survey([[path] for path in self._paths])
        self.info.metadata["fingerprints"] = [found.fingerprint for found in readable.values()]
        jobs = {str(n): Job(partial(self._examples, n), math.prod(found.size)) for n, found in readable.items()}
        return {self.SPLIT: jobs}

    def _examples(self, index: int) -> list[Example]:
        return [{"source": self._names[index], "rainy": as_png(read_rgb(self._paths[index]))}]


class RainPairs(Builder):
    """The user's rainy pictures with their ground truth, split by ground truth."""

    def __init__(self, *, folder: str | Path, **kwargs: Any) -> None:
        self._pairs = list_pairs(Path(folder))
        self._digests = [[file_digest(path) for path in pair] for pair in self._pairs]
        super().__init__(self._digests, **kwargs)

    def _features(self) -> dict[str, Any]:
        return {"rainy": picture_feature(), "target": picture_feature()}

    def _jobs(self) -> dict[str, dict[str, Job]]:
        readable = self._survey(self._pairs)
        test = held_out([self._digests[index][1] for index in readable])
        if not test:
            raise UserError("Training needs pairs of at least two different photos, as one is kept for validation.")
        train = [index for index in readable if self._digests[index][1] not in test]
        self.info.metadata["fingerprints"] = [readable[index].fingerprint for index in train]
        return {
            split: {str(n): Job(partial(self._examples, n), math.prod(readable[n].size)) for n in indices}
            for split, indices in (("train", train), ("test", readable.keys() - train))
        }

    def _examples(self, index: int) -> list[Example]:
        rainy, target = map(read_rgb, self._pairs[index])
        return [{"rainy": as_png(rainy), "target": as_png(target)}]
