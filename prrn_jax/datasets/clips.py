"""A builder for real rain that is lifted from clips."""

import math
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from prrn_jax.datasets.base import Builder, Example, as_png, picture_feature
from prrn_jax.datasets.shards import Job
from prrn_jax.errors import UserError
from prrn_jax.lift.folder import lift_into
from prrn_jax.lift.rain import rain_layer
from prrn_jax.media.files import file_digest
from prrn_jax.media.images import read_rgb
from prrn_jax.media.pairing import list_pairs, pair_folders
from prrn_jax.video.clips import list_clips


class LiftedClips(Builder):
    """Real pairs and rain layers, split by clip: from rainy clips, or from what `prrn lift` made of them."""

    def __init__(self, *, folder: str | Path, **kwargs: Any) -> None:
        self._lifted = Path(folder)
        self._clips = [] if pair_folders(self._lifted) else list_clips(self._lifted)
        groups = [clip.files for clip in self._clips] or list_pairs(self._lifted)
        super().__init__([[file_digest(path) for path in group] for group in groups], **kwargs)

    def _features(self) -> dict[str, Any]:
        layer = tfds.features.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib")
        return {"clip": tfds.features.Text(), "rainy": picture_feature(), "target": picture_feature(), "layer": layer}

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        with tempfile.TemporaryDirectory(dir=self.data_dir) as scratch:
            if self._clips:
                self._lifted = Path(scratch)
                lift_into(self._lifted, self._clips)
            super()._download_and_prepare(dl_manager, download_config)

    def _jobs(self) -> dict[str, dict[str, Job]]:
        pairs = list_pairs(self._lifted)
        readable = self._survey(pairs)
        clips = {n: pairs[n][0].parent for n in readable}
        pixels: Counter[Path] = Counter()
        for n, clip in clips.items():
            pixels[clip] += math.prod(readable[n].size)
        # One in twenty, the smallest first, since clips are few.
        test_clips = sorted(pixels, key=pixels.__getitem__)[: min(math.ceil(len(pixels) / 20), len(pixels) - 1)]
        # Of a single clip, the last tenth is held out.
        test = [n for n in readable if clips[n] in test_clips] or list(readable)[-math.ceil(len(readable) / 10) :]
        train = [n for n in readable if n not in test]
        if not train:
            raise UserError("Training needs at least two lifted pairs, as one is kept for validation.")
        self.info.metadata["fingerprints"] = sorted({readable[n].fingerprint for n in train})
        return {
            split: {str(n): Job(partial(_examples, *pairs[n]), math.prod(readable[n].size)) for n in indices}
            for split, indices in (("train", train), ("test", test))
        }


def _examples(rainy_file: Path, target_file: Path) -> list[Example]:
    rainy, target = read_rgb(rainy_file), read_rgb(target_file)
    pictures = {"rainy": as_png(rainy, compress=False), "target": as_png(target, compress=False)}
    return [{"clip": rainy_file.parent.name.encode(errors="replace"), "layer": rain_layer(rainy, target), **pictures}]
