"""Deraining files."""

import errno
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError, import_extra
from prrn_jax.infer.dehaze import Steadier
from prrn_jax.infer.derainer import Derainer
from prrn_jax.media.files import is_video
from prrn_jax.media.images import Picture, read_picture, write_picture

log = logging.getLogger(__name__)


class _Outcomes:
    """Counts the files as they are written or fail. One that fails is named, and the rest go on."""

    def __init__(self, advance: Callable[..., None]) -> None:
        self.failed, self._advance = 0, advance
        self._written: set[int] = set()

    def fail(self, message: object) -> None:
        log.error("%s", message)
        self.failed += 1
        self._advance()

    def write(self, source: Path, target: Path, write: Callable[[], None]) -> None:
        try:
            # Only the file system knows whether it tells `a.jpg` from `A.JPG`.
            if target.exists() and os.lstat(target).st_ino in self._written:
                raise UserError(f"The output of {source} would replace another's, whose name differs only in spelling.")
            write()
        except (UserError, OSError) as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            return self.fail(error if isinstance(error, UserError) else f"Can't write {target}: {error}")
        self._written.add(os.lstat(target).st_ino)
        self._advance()


def derain_files(
    derainer: Derainer,
    jobs: Sequence[tuple[Path, Path]],
    *,
    dehaze: float = 0.0,
    compare: bool = False,
    overwrite: bool = False,
) -> int:
    """Derain each (input, output), the pictures before the videos. Returns how many failed."""
    photos = [job for job in jobs if not is_video(job[0])]
    underway: deque[tuple[Path, Path, Picture]] = deque()

    def shown(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.concatenate([before, after], axis=1) if compare else after

    def read_photos() -> Iterator[np.ndarray]:
        for source, target in photos:
            try:
                picture = read_picture(source)
            except UserError as error:
                outcomes.fail(error)
                continue
            underway.append((source, target, picture))
            yield picture.pixels

    def write_video(source: Path, target: Path) -> None:
        import_extra("av", extra="video", purpose=f"The video {source}")
        from prrn_jax.media.video import transcode

        steadier = Steadier()
        transcode(
            source,
            target,
            lambda frame: shown(frame, derainer(frame, dehaze=dehaze, steadier=steadier)),
            report=lambda note: advance(note, count=0),
            overwrite=overwrite,
        )

    with progress.bar("deraining", len(jobs)) as advance:
        outcomes = _Outcomes(advance)
        for result in derainer.each(read_photos(), dehaze=dehaze, only=len(photos) == 1):
            source, target, picture = underway.popleft()
            picture = replace(picture, pixels=shown(picture.pixels, result))
            outcomes.write(source, target, partial(write_picture, target, picture, overwrite=overwrite))
        for source, target in jobs:
            if is_video(source):
                outcomes.write(source, target, partial(write_video, source, target))
    return outcomes.failed
