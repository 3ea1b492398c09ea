"""What all builders share: ArrayRecord files, no network, and a name that changes with the contents."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from prrn_jax.errors import UserError
from prrn_jax.media.fingerprints import fingerprint
from prrn_jax.media.images import UnreadableError, encode_png, read_rgb
from prrn_jax.records import digest

log = logging.getLogger(__name__)
Example = tuple[str, dict[str, Any]]

# TFDS would otherwise look up every data set's name on Google Cloud.
os.environ.setdefault("NO_GCE_CHECK", "true")
tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
gcs_utils._is_gcs_disabled = True
if not sys.stderr.isatty():
    tfds.disable_progress_bar()


def picture_feature() -> Any:
    return tfds.features.Image(shape=(None, None, 3), encoding_format="png")


def as_png(rgb: Any) -> io.BytesIO:
    """Checked 8-bit RGB for a picture feature, which would take any file and check nothing."""
    return io.BytesIO(encode_png(rgb))


def held_out(identities: Sequence[str]) -> set[str]:
    """The twentieth of the photos that is kept for testing, chosen by their digests; at least one of two or more."""
    ordered = sorted(set(identities))
    count = sum(int(identity[:4], 16) < 0x10000 / 20 for identity in ordered)
    return set(ordered[: min(max(count, 1), len(ordered) - 1)])


with tfds.core.registered.skip_registration():

    class Builder(tfds.core.GeneratorBasedBuilder):
        """A data set whose config is named by a digest of `contents`, so that stale records are never reused."""

        VERSION = tfds.core.Version("1.0.0")

        def __init__(self, contents: Any, **kwargs: Any) -> None:
            config = tfds.core.BuilderConfig(name=digest(contents), description="A digest of sources and settings.")
            super().__init__(**kwargs | {"config": config, "file_format": "array_record"})

        def _features(self) -> dict[str, Any]:
            raise NotImplementedError

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(
                builder=self,
                description=self.__doc__,
                features=tfds.features.FeaturesDict(self._features()),
                metadata=tfds.core.MetadataDict(skipped=[], fingerprints=[]),
            )

        def _download_config(self) -> Any:
            return tfds.download.DownloadConfig(try_download_gcs=False)

        def download_and_prepare(self, **kwargs: Any) -> None:
            """Build the records unless they exist. Of several processes, one builds and the others wait."""
            kwargs["download_config"] = kwargs.get("download_config") or self._download_config()
            lock = Path(self.data_dir).parent.with_suffix(".lock")
            if not self.is_prepared():
                lock.parent.mkdir(parents=True, exist_ok=True)
                # TFDS announces a "download" on stdout, where only results belong.
                with filelock.FileLock(lock), contextlib.redirect_stdout(io.StringIO()):
                    if not self.is_prepared():
                        log.info("Building %s in %s", self.name, self.data_dir)
                        super().download_and_prepare(**kwargs)
            self.info.read_from_directory(self.data_dir)
            for message in self.info.metadata["skipped"]:
                log.warning("Skipped. %s", message)

        def _survey(self, groups: Sequence[Sequence[Path]]) -> dict[int, int]:
            """The fingerprint of each group's last picture, by index, for the groups that can be read whole."""
            readable = {}
            for index, paths in enumerate(groups):
                try:
                    readable[index] = fingerprint([read_rgb(path) for path in paths][-1])
                except UnreadableError as error:
                    self.info.metadata["skipped"].append(str(error))
            if groups and not readable:
                raise UserError(f"None of the pictures can be read. {self.info.metadata['skipped'][0]}")
            return readable

        def records(self, split: str) -> Sequence[dict[str, np.ndarray]]:
            """One split, built first if need be."""
            if not self.info.splits:
                self.download_and_prepare()
            return self.as_data_source(split=split)
