"""Deraining files. One that fails is named, and the rest go on."""

import errno
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError, import_extra
from prrn_jax.infer.derainer import Controls, Derainer
from prrn_jax.infer.workers import area, side_by_side
from prrn_jax.media import pixels as px
from prrn_jax.media.files import is_video
from prrn_jax.media.formats.jpeg import without_attachments
from prrn_jax.media.images import UnreadableError, format_for, read_picture, write_picture
from prrn_jax.media.writing import write_file
from prrn_jax.threads import map_ahead
from prrn_jax.video.choices import Choices

log = logging.getLogger(__name__)
_AMPLIFIED = 4


@dataclass(frozen=True)
class Wishes:
    """What the user asks of every file."""

    controls: Controls = field(default_factory=Controls)
    choices: Choices = field(default_factory=Choices)
    compare: bool = False
    removed: bool = False
    overwrite: bool = False

    def shown(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The result or what was taken out, perhaps beside the input."""
        if self.removed:
            colours = px.colour_channels(before)
            taken = (np.maximum(before, after) - np.minimum(before, after))[..., :colours]
            after = after.copy()
            after[..., :colours] = np.minimum(taken, np.iinfo(taken.dtype).max // _AMPLIFIED) * _AMPLIFIED
        return np.concatenate([before, after], axis=1) if self.compare else after


@dataclass
class Job:
    """One file on its way."""

    source: Path
    target: Path
    picture: Any = None
    result: Any = None
    dry: bool = False
    failure: str | None = None


def _failure(job: Job, error: Exception) -> str:
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        return f"Can't derain {job.source}: there is not enough memory."
    if isinstance(error, UserError):
        named = isinstance(error, UnreadableError) or str(job.source) in str(error) or str(job.target) in str(error)
        return str(error) if named else f"Can't derain {job.source}. {error}"
    if isinstance(error, OSError):
        return f"Can't write {job.target}: {error}"
    return f"Can't derain {job.source}: {type(error).__name__}: {error}"


def _attempt(step: Callable[..., None], job: Job, *arguments: Any) -> Job:
    """Only a full disk, which is not the file's fault, ends the batch."""
    try:
        if job.failure is None:
            step(job, *arguments)
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        job.failure, job.picture, job.result = _failure(job, error), None, None
    return job


class _Batch:
    """The steps that a file goes through."""

    def __init__(self, derainer: Derainer, wishes: Wishes) -> None:
        self._derainer, self._wishes = derainer, wishes
        self._written: set[int] = set()

    def read(self, job: Job) -> None:
        job.picture = read_picture(job.source)
        format_for(
            job.target, job.picture.pixels, width=job.picture.pixels.shape[1] * (2 if self._wishes.compare else 1)
        )

    def derain(self, job: Job, only: bool) -> None:
        job.result, had_rain = self._derainer.photo(job.picture.pixels, self._wishes.controls, only=only)
        job.dry = not had_rain and self._wishes.controls.strength > 0

    def _write_photo(self, job: Job) -> None:
        wishes, picture, result = self._wishes, job.picture, job.result
        job.picture = job.result = None
        other_view = wishes.compare or wishes.removed
        options: dict[str, Any] = {"overwrite": wishes.overwrite, "like": [job.source]}
        as_it_was = format_for(job.target, result) == picture.format and np.array_equal(result, picture.pixels)
        if as_it_was and not other_view and wishes.choices.quality is None:
            return write_file(job.target, job.source.read_bytes(), **options)
        picture = replace(
            without_attachments(picture) if other_view else picture, pixels=wishes.shown(picture.pixels, result)
        )
        if lost := write_picture(job.target, picture, quality=wishes.choices.quality, **options):
            log.warning("%s: %s can't go along.", job.source, "; ".join(lost))

    def _write_video(self, job: Job) -> None:
        import_extra("av", extra="video", purpose=f"The video {job.source}")
        from prrn_jax.video.transcode import transcode

        wishes, (strength, dehaze, mask) = self._wishes, self._wishes.controls
        transcode(
            job.source,
            job.target,
            partial(self._derainer.frames, strength=strength, dehaze=dehaze),
            choices=wishes.choices,
            shown=wishes.shown if wishes.compare or wishes.removed else None,
            mask=mask,
            overwrite=wishes.overwrite,
        )

    def write(self, job: Job) -> None:
        # Only the file system knows whether it tells `a.jpg` from `A.JPG`.
        if job.target.exists() and job.target.lstat().st_ino in self._written:
            raise UserError(f"The output of {job.source} would replace another's, whose name differs only in spelling.")
        (self._write_video if is_video(job.target) else self._write_photo)(job)
        self._written.add(job.target.lstat().st_ino)


def _tell(job: Job) -> None:
    if job.failure:
        log.error("%s", job.failure)
    elif job.dry:
        log.info("%s is dry.", job.source)


def derain_files(derainer: Derainer, files: Sequence[tuple[Path, Path]], wishes: Wishes) -> list[Job]:
    """Derain each (input, output): the pictures, then the videos. Reading and writing overlap with the work."""
    batch, jobs = _Batch(derainer, wishes), [Job(*pair) for pair in files]
    photos = [job for job in jobs if not is_video(job.target)]
    with closing(map_ahead(partial(_attempt, batch.read), photos, threads=1, ahead=1)) as read:
        derained = (
            side_by_side(
                partial(_attempt, batch.derain), read, lambda job: area(job.picture.pixels) if job.picture else 0
            )
            if len(photos) > 1
            else (_attempt(batch.derain, job, True) for job in read)
        )
        written = map_ahead(partial(_attempt, batch.write), derained, threads=1, ahead=1)
        with closing(written), progress.bar("deraining", len(photos)) as advance:
            for job in written:
                _tell(job)
                advance()
    for job in jobs:
        if is_video(job.target):
            _tell(_attempt(batch.write, job))
    return jobs
