"""Finding, naming and safely writing files."""

import hashlib
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeVar

from prrn_jax.errors import UserError

Item = TypeVar("Item")
IMAGE_FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    ".png": "PNG",
    ".webp": "WEBP",
    ".avif": "AVIF",
    ".bmp": "BMP",
}
MAX_PIXELS = 250_000_000
WRITTEN_SUFFIXES = ".jpg, .png, .webp, .tif, .bmp, .avif or .heic"
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg",
                  ".m2v", ".vob", ".mod", ".tod", ".wmv", ".asf", ".3gp", ".3g2", ".flv", ".f4v", ".ogv", ".mxf", ".dv",
                  ".y4m", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg")  # fmt: skip
RAW_SUFFIXES = (".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".orf", ".raf", ".rw2", ".pef", ".srw",
                ".x3f", ".3fr", ".iiq", ".rwl", ".raw")  # fmt: skip


def natural_order(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts `2.png` before `10.png`."""
    parts = re.split(r"([0-9]+)", path.as_posix().casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.as_posix()


def walk(folder: Path, *, skip: Collection[Path] = ()) -> list[Path]:
    """Every file below `folder` in natural order, less hidden ones and the folders in `skip`."""
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {cause}. Give the path of a folder of pictures.")

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    seen = {folder.resolve(), *(path.resolve() for path in skip)}
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        candidates, folders[:] = sorted(folders, key=lambda name: (Path(parent, name).is_symlink(), name)), []
        for name in candidates:
            real = Path(parent, name).resolve()
            if not name.startswith(".") and name != "__MACOSX" and real not in seen:
                seen.add(real)
                folders.append(name)
        found += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(found, key=natural_order)


def spread_over(items: Sequence[Item], most: int) -> list[Item]:
    """Up to so many of them, at even steps."""
    count = min(most, len(items))
    return [items[(2 * n + 1) * len(items) // (2 * count)] for n in range(count)]


def is_image(path: Path) -> bool:
    """Whether a file's suffix is a picture's."""
    return path.suffix.lower() in IMAGE_FORMATS


def is_video(path: Path) -> bool:
    """Whether a file's suffix is a video's."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def list_images(folder: Path, *, skip: Collection[Path] = ()) -> list[Path]:
    """The pictures below `folder`; there is at least one."""
    images = [path for path in walk(folder, skip=skip) if is_image(path)]
    if not images:
        raise UserError(f"{folder} holds no pictures. Give a folder with JPEG, PNG, WebP, TIFF or BMP files.")
    return images


def printable(text: object) -> str:
    """Text with control characters and undecodable bytes spelled out, so that it is safe to show and store."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))


def name_some(paths: Sequence[object], limit: int = 5) -> str:
    """A list of names that fits in a message."""
    rest = f" and {len(paths) - limit} more" if len(paths) > limit else ""
    return ", ".join(map(str, paths[:limit])) + rest


def named_path(flag: str, entry: str) -> tuple[str, str]:
    """An option's `NAME=PATH`. Either may itself hold "=": the split is the first that leaves a path that exists."""
    splits = [(entry[:at], os.path.expanduser(entry[at + 1 :])) for at in range(1, len(entry) - 1) if entry[at] == "="]
    if not splits:
        raise UserError(f"{flag} takes NAME=PATH, not {entry!r}.")
    return next((split for split in splits if os.path.exists(split[1]) or split[1] == "shipped"), splits[0])


def file_digest(path: Path) -> str:
    """SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
