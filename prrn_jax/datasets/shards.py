"""Writing a split's records straight into ArrayRecord files.

TFDS's own writer shuffles: it holds a gigabyte in memory, and beyond that needs TensorFlow and 1,000 open files.
Here the order is settled before any record is made, so each goes to its place at once.
"""

import errno
import math
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.threads import map_ahead

_MAX_SHARDS = 16  # a reader keeps every shard open
_JOBS_IN_A_SHARD = 32  # at least
_TRIAL_JOBS = 8
_HEADROOM = 1.05


@dataclass(frozen=True)
class Job:
    """Records that are made together, such as several rains on one photo."""

    make: Callable[[], Iterable[dict[str, Any]]]
    pixels: int  # of one picture of each record, summed
    count: int = 1

    def serialised(self, features: Any) -> list[bytes]:
        """The records as TFDS stores them."""
        return [features.serialize_example(example) for example in self.make()]


def into_shards(jobs: Sequence[Job]) -> list[Sequence[Job]]:
    """The jobs of each of a split's files, in order."""
    size = max(math.ceil(len(jobs) / _MAX_SHARDS), _JOBS_IN_A_SHARD)
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def require_room(splits: Mapping[str, Sequence[Job]], features: Any, folder: Path) -> float:
    """The bytes that the records will take, judged by a few of them. A disk with less room is refused."""
    jobs = sorted((job for split in splits.values() for job in split), key=lambda job: job.pixels)
    # Spread over the pixels, not the jobs, so that a few large photos among thumbnails get their say.
    pixels_so_far = np.cumsum([job.pixels for job in jobs])
    count = min(_TRIAL_JOBS, math.ceil(len(jobs) / _TRIAL_JOBS))
    trials = [jobs[at] for at in np.searchsorted(pixels_so_far, (np.arange(count) + 0.5) / count * pixels_so_far[-1])]
    rates = map_ahead(lambda job: sum(map(len, job.serialised(features))) / job.pixels, trials)
    needed, free = float(np.mean(list(rates)) * pixels_so_far[-1]), shutil.disk_usage(folder).free
    if _HEADROOM * needed > free:
        raise UserError(
            f"The data set needs {progress.size(_HEADROOM * needed)}, and {folder} has {progress.size(free)} free. "
            "Free some space, or name a folder on another disk with --config.data.cache_dir or TFDS_DATA_DIR."
        )
    return needed


def write_shard(
    path: Path, jobs: Sequence[Job], features: Any, *, written: Callable[[], object] = lambda: None
) -> None:
    """Make the jobs' records on all cores, and write them in order. `written` is called after each."""
    try:
        writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")
        for records in map_ahead(lambda job: job.serialised(features), jobs):
            for record in records:
                writer.write(record)
                written()
        writer.close()
    except RuntimeError as error:
        if "No space left" not in str(error):
            raise
        raise OSError(errno.ENOSPC, "No space left on device", str(path.parent.parent)) from error
