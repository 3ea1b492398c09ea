"""Clips: video files, and folders of numbered frames."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.files import is_image, is_video, walk
from prrn_jax.media.images import read_rgb

LEAST_FRAMES = 7  # one, and three on each side


@dataclass(frozen=True)
class Clip:
    """A video file, or a folder with its `files`."""

    path: Path
    files: tuple[Path, ...]

    @property
    def name(self) -> str:
        """Of the folder, or of the file less its suffix."""
        return self.path.resolve().name if self.path.is_dir() else self.path.stem

    def length(self) -> int:
        """How many frames it has. This decodes them all."""
        return sum(1 for _ in self.frames())

    def frames(self) -> Iterator[np.ndarray]:
        """As upright 8-bit RGB, all of one size."""
        if self.path.is_dir():
            frames: Iterator[np.ndarray] = map(read_rgb, self.files)
        else:
            import_extra("av", extra="video", purpose=f"The video {self.path}")
            from prrn_jax.video.frames import read_frames

            frames = read_frames(self.path)
        shape = None
        for frame in frames:
            if frame.shape != (shape := shape or frame.shape):
                raise UserError(f"The frames of {self.path} differ in size. Give one clip, or split it.")
            yield frame


def list_clips(path: Path) -> list[Clip]:
    """A video file as one clip; or below a folder, each video and each folder of enough pictures."""
    if path.is_file():
        return [Clip(path, (path,))]
    files, folders = walk(path), defaultdict(list)
    for file in filter(is_image, files):
        folders[file.parent].append(file)
    clips = [Clip(file, (file,)) for file in files if is_video(file)]
    clips += [Clip(folder, tuple(frames)) for folder, frames in folders.items() if len(frames) >= LEAST_FRAMES]
    if not clips:
        raise UserError(f"{path} holds no clips. Give videos, or folders of at least {LEAST_FRAMES} numbered frames.")
    return clips
