"""Deciding where each output goes, and refusing beforehand whatever would lose a file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import is_image, is_video, name_some, walk
from prrn_jax.media.writing import refuse_existing


@dataclass(frozen=True)
class Plan:
    """What a command is to write."""

    jobs: list[tuple[Path, Path]]  # (input, output)
    skipped: int  # outputs that exist already
    passed_over: int  # files in the folders that are neither pictures nor videos


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file, be it a link or another spelling."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _names_a_file(inputs: Sequence[Path], output: str) -> bool:
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        return False
    if not (is_image(path) or is_video(path)):
        if path.exists() or (path.suffix[1:].isalpha() and len(inputs) == 1 and inputs[0].is_file()):
            raise UserError(
                f"Can't write {output}: end a file's name in .jpg, .png, .webp, .tif, .bmp, .heic or a video's suffix, "
                "and a new folder's in /."
            )
        return False
    if len(inputs) > 1 or inputs[0].is_dir():
        raise UserError(f"{output} names one file, but there are several inputs or a folder. Give a folder as -o.")
    if is_video(inputs[0]) != is_video(path):
        raise UserError(f"{inputs[0]} can't become {output}: a picture stays a picture, and a video a video.")
    return True


def _into_folder(inputs: Sequence[Path], output: Path) -> Iterator[tuple[Path, Path]]:
    several_folders = sum(path.is_dir() for path in inputs) > 1
    for given in inputs:
        if given.is_dir():
            base = output / Path(os.path.abspath(given)).name if several_folders else output
            yield from ((path, base / path.relative_to(given)) for path in walk(given, skip=[output]))
        else:
            yield given, output / given.name


def _refuse_collisions(jobs: Sequence[tuple[Path, Path]]) -> None:
    sources = {_identity(source) for source, _ in jobs} - {None}
    taken: dict[Path, Path] = {}
    for source, target in jobs:
        if _identity(target) in sources:
            raise UserError(f"{target} is an input, and inputs are never overwritten. Give another -o.")
        if (other := taken.setdefault(target.resolve(), source)) != source:
            raise UserError(f"{other} and {source} would both be written to {target}. Derain them separately.")


def plan_outputs(inputs: Sequence[Path], output: str, *, overwrite: bool = False, skip_existing: bool = False) -> Plan:
    """Where each input goes, given `-o`. Nothing is written yet."""
    inputs = list({os.path.abspath(path): path for path in inputs}.values())
    if missing := [path for path in inputs if not path.exists()]:
        raise UserError(f"{name_some(missing)} does not exist. Give a picture, a video or a folder.")
    single = _names_a_file(inputs, output)
    found = [(inputs[0], Path(output))] if single else list(_into_folder(inputs, Path(output)))
    jobs = [(source, target) for source, target in found if is_image(target) or is_video(target)]
    if not jobs:
        raise UserError(
            f"There is no picture or video in {name_some(inputs)}. JPEG, PNG, WebP, TIFF, BMP and HEIC are read."
        )
    _refuse_collisions(jobs)
    if not (overwrite or skip_existing):
        refuse_existing((target for _, target in jobs), "Add --overwrite or --skip-existing, or give another -o.")
    todo = [job for job in jobs if overwrite or not job[1].exists()]
    return Plan(todo, len(jobs) - len(todo), len(found) - len(jobs))
