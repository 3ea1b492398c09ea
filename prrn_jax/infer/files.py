"""Deraining files."""

import errno
import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError, import_extra
from prrn_jax.infer.dehaze import Steadier
from prrn_jax.infer.derainer import Derainer
from prrn_jax.infer.plan import is_video
from prrn_jax.media.images import read_picture, write_picture

log = logging.getLogger(__name__)


def derain_files(
    derainer: Derainer,
    jobs: Sequence[tuple[Path, Path]],
    *,
    dehaze: float = 0.0,
    compare: bool = False,
    overwrite: bool = False,
) -> int:
    """Derain each (input, output). A file that fails is named and the rest go on; returns how many failed."""
    derainer.check_dehaze(dehaze)

    def process(pixels: np.ndarray, steadier: Steadier | None = None) -> np.ndarray:
        result = derainer(pixels, dehaze=dehaze, steadier=steadier)
        return np.concatenate([pixels, result], axis=1) if compare else result

    failed, written = 0, set()
    with progress.bar("deraining", len(jobs)) as advance:
        for source, target in jobs:
            try:
                # Only the file system knows whether it tells `a.jpg` from `A.JPG`.
                if target.exists() and os.lstat(target).st_ino in written:
                    raise UserError(
                        f"The output of {source} would replace another's, whose name differs only in spelling."
                    )
                if is_video(source):
                    import_extra("av", extra="video", purpose=f"The video {source}")
                    from prrn_jax.media.video import transcode

                    each_frame = partial(process, steadier=Steadier())
                    transcode(
                        source, target, each_frame, report=lambda note: advance(note, count=0), overwrite=overwrite
                    )
                else:
                    picture = read_picture(source)
                    write_picture(target, replace(picture, pixels=process(picture.pixels)), overwrite=overwrite)
                written.add(os.lstat(target).st_ino)
            except (UserError, OSError) as error:
                if getattr(error, "errno", None) == errno.ENOSPC:
                    raise
                log.error("%s", error if isinstance(error, UserError) else f"Can't write {target}: {error}")
                failed += 1
            advance()
    return failed
