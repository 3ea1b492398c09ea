"""What all builders share: ArrayRecord files, no network, and a name that changes with the contents."""

import contextlib
import hashlib
import io
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import tensorflow_datasets as tfds

from prrn_jax import progress
from prrn_jax.datasets.shards import Job, into_shards, require_room, write_shard
from prrn_jax.errors import UserError
from prrn_jax.media.fingerprints import fingerprint
from prrn_jax.media.images import UnreadableError, encode_png, read_rgb
from prrn_jax.media.pairing import require_same_size
from prrn_jax.records import digest
from prrn_jax.threads import map_ahead

log = logging.getLogger(__name__)
Example = dict[str, Any]


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look up the data set's name on Google Cloud."""


def picture_feature() -> Any:
    """An RGB picture of any size."""
    return tfds.features.Image(shape=(None, None, 3), encoding_format="png")


def as_png(rgb: Any, *, compress: bool = True) -> io.BytesIO:
    """Checked 8-bit RGB for a picture feature, which would take any file and check nothing."""
    return io.BytesIO(encode_png(rgb, compress=compress))


def held_out(identities: Sequence[str]) -> set[str]:
    """The twentieth of the photos that is kept for testing, chosen by their digests; at least one of two or more."""
    ordered = sorted(set(identities))
    count = sum(int(identity[:4], 16) < 0x10000 / 20 for identity in ordered)
    return set(ordered[: min(max(count, 1), len(ordered) - 1)])


class Surveyed(NamedTuple):
    """What a first reading of a picture found."""

    fingerprint: int
    size: tuple[int, int]  # height and width


def _survey_group(paths: Sequence[Path]) -> Surveyed | UnreadableError:
    try:
        pictures = [read_rgb(path) for path in paths]
    except UnreadableError as error:
        return error.with_traceback(None)  # which would keep the pixels that were read
    require_same_size(paths[0], pictures[0].shape, paths[-1], pictures[-1].shape)
    return Surveyed(fingerprint(pictures[-1]), pictures[-1].shape[:2])


class Fields(Sequence[dict[str, np.ndarray]]):
    """A split's records, with only the fields that are needed decoded."""

    def __init__(self, builder: Any, split: str, names: Sequence[str]) -> None:
        self._stored = builder.as_data_source(split=split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
        self._features = tfds.features.FeaturesDict({name: builder.info.features[name] for name in names})

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: Any) -> Any:
        return self._features.deserialize_example_np(self._stored[range(len(self))[index]])


@contextlib.contextmanager
def _sole_builder(folder: Path) -> Iterator[None]:
    """Wait until no other process builds the data set in `folder`, and clear away builds that were killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for unfinished in folder.parent.glob("*/incomplete.*"):
        with contextlib.suppress(filelock.Timeout), filelock.FileLock(f"{unfinished.parent}.lock", timeout=0):
            shutil.rmtree(unfinished, ignore_errors=True)
    lock = filelock.FileLock(f"{folder}.lock")
    try:
        held = lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("Waiting for another process, which is building %s.", folder)
        held = lock.acquire()
    with held:
        yield


with tfds.core.registered.skip_registration():

    class Builder(tfds.core.dataset_builder.FileReaderBuilder):
        """A data set whose config is named by a digest of `contents`, so that stale records are never reused."""

        VERSION = tfds.core.Version("1.0.0")

        def __init__(self, contents: Any, *, config: str | None = None, **kwargs: Any) -> None:
            if config not in (None, digest(contents)):
                raise UserError(f"There is no data set {self.name}/{config}. Leave out the part after the slash.")
            named = tfds.core.BuilderConfig(name=digest(contents), description="A digest of sources and settings.")
            super().__init__(**kwargs | {"config": named, "file_format": "array_record"})

        def _features(self) -> dict[str, Any]:
            raise NotImplementedError

        def _jobs(self) -> Mapping[str, Mapping[str, Job]]:
            """Each split's jobs, by a key that sets their place in it."""
            raise NotImplementedError

        def _info(self) -> Any:
            return _OfflineInfo(
                builder=self,
                description=self.__doc__,
                features=tfds.features.FeaturesDict(self._features()),
                metadata=tfds.core.MetadataDict(skipped=[], fingerprints=[]),
            )

        def download_and_prepare(self, **kwargs: Any) -> None:
            """Build the records unless they exist. Of several processes, one builds and the others wait."""
            offline = (kwargs.get("download_config") or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
            if not self.is_prepared():
                # TFDS announces a "download" on stdout, where only results belong.
                with _sole_builder(Path(self.data_dir).parent), contextlib.redirect_stdout(io.StringIO()):
                    super().download_and_prepare(**kwargs | {"download_config": offline})
            self.info.read_from_directory(self.data_dir)
            for message in self.info.metadata["skipped"]:
                log.warning("Skipped. %s", message)

        def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
            # Shuffled as TFDS would: by the MD5 of the split's name and the key.
            splits = {
                split: [
                    jobs[key] for key in sorted(jobs, key=lambda key: hashlib.md5(f"{split}{key}".encode()).digest())
                ]
                for split, jobs in self._jobs().items()
            }
            folder = Path(self.data_dir).parent
            size = require_room(splits, self.info.features, folder)
            log.info("Building %s, about %s, in %s.", self.name, progress.size(size), folder)

            template = tfds.core.ShardedFileTemplate(
                dataset_name=self.name, data_dir=self.data_path, filetype_suffix="array_record"
            )
            shards: dict[str, dict[Path, Sequence[Job]]] = {}
            for split, jobs in splits.items():
                groups = into_shards(jobs)
                paths = template.replace(split=split).sharded_filepaths(len(groups))
                shards[split] = dict(zip(map(Path, paths), groups, strict=True))
            self._write({path: jobs for files in shards.values() for path, jobs in files.items()}, download_config)
            self.info.set_splits(
                tfds.core.SplitDict(
                    tfds.core.SplitInfo(
                        name=split,
                        shard_lengths=[sum(job.count for job in jobs) for jobs in files.values()],
                        num_bytes=sum(path.stat().st_size for path in files),
                        filename_template=template.replace(split=split),
                    )
                    for split, files in shards.items()
                )
            )

        def _write(self, shards: Mapping[Path, Sequence[Job]], download_config: Any) -> None:
            with progress.bar(self.name, sum(job.count for jobs in shards.values() for job in jobs)) as advance:
                for path, jobs in shards.items():
                    write_shard(path, jobs, self.info.features, written=advance)

        def _survey(self, groups: Sequence[Sequence[Path]]) -> dict[int, Surveyed]:
            """Each group's last picture, by index, for the groups that can be read whole."""
            readable, skipped = {}, []
            with progress.bar("checking pictures", len(groups)) as advance:
                for index, found in enumerate(map_ahead(_survey_group, groups)):
                    if isinstance(found, UnreadableError):
                        skipped.append(str(found))
                    else:
                        readable[index] = found
                    advance()
            if groups and not readable:
                raise UserError(f"None of the pictures can be read. {skipped[0]}")
            self.info.metadata["skipped"] = skipped
            return readable

        def records(self, split: str, fields: Sequence[str] = ()) -> Sequence[dict[str, np.ndarray]]:
            """One split, built first if need be, with these fields or all."""
            if not (self.info.splits and self.is_prepared()):
                self.download_and_prepare()
            return Fields(self, split, fields or list(self.info.features))
