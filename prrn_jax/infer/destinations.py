"""Deciding where each output goes, and refusing beforehand whatever would lose a file."""

import importlib.util
import logging
import mimetypes
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import RAW_SUFFIXES, WRITTEN_SUFFIXES, is_image, is_video, name_some, walk
from prrn_jax.media.writing import refuse_existing
from prrn_jax.video.choices import CODECS, CONTAINERS, writable_suffix

log = logging.getLogger(__name__)
_OTHER_PICTURES = (".jxl", ".psd", ".exr", ".hdr", ".mpo", ".tga", ".jp2", ".insp", ".braw", ".r3d")


@dataclass(frozen=True)
class Plan:
    """What a command is to write."""

    jobs: list[tuple[Path, Path]]  # (input, output)
    skipped: int  # outputs that exist already
    passed_over: list[Path]  # files in the folders that are no pictures or videos that we read


def looks_like_media(path: Path) -> bool:
    """Whether a file's name is a photo's or a video's, of whatever kind."""
    kind = mimetypes.guess_type(f"name{path.suffix}")[0] or ""
    return kind.startswith(("image/", "video/")) or path.suffix.lower() in {*RAW_SUFFIXES, *_OTHER_PICTURES}


def _is_picture(path: Path) -> bool:
    return is_image(path) or path.suffix.lower() in RAW_SUFFIXES


def _is_video(path: Path) -> bool:
    """By its suffix, or else by what FFmpeg makes of it."""
    if is_video(path) or _is_picture(path) or not path.is_file() or not importlib.util.find_spec("av"):
        return is_video(path)
    from prrn_jax.video.reading import holds_video

    return holds_video(path)


def _writable(target: Path, codec: str | None, taken: Collection[Path]) -> Path:
    """A video's output, in a container that we can write."""
    suffix = writable_suffix(target.suffix, codec)
    if suffix == target.suffix:
        return target
    renamed = target.with_suffix(suffix)
    renamed = target.with_name(target.name + suffix) if renamed in taken else renamed
    log.info(
        "%s is written as %s, since its own container can't be written%s.",
        target.name,
        renamed.name,
        f" with {codec}" if codec else "",
    )
    return renamed


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file, be it a link or another spelling."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _names_a_file(inputs: Sequence[Path], output: str) -> bool:
    path = Path(output)
    if output == "-":
        raise UserError("The result can't go to standard output. Give a file's or a folder's name as -o.")
    if path.is_dir() or output.endswith(("/", os.sep)):
        return False
    if not (is_image(path) or is_video(path)):
        if path.exists() or (path.suffix[1:].isalpha() and len(inputs) == 1 and inputs[0].is_file()):
            raise UserError(
                f"Can't write {output}: end a file's name in {WRITTEN_SUFFIXES}, or a video's suffix, "
                "and a new folder's in /."
            )
        return False
    if len(inputs) > 1 or inputs[0].is_dir():
        raise UserError(f"{output} names one file, but there are several inputs or a folder. Give a folder as -o.")
    if _is_video(inputs[0]) != is_video(path):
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


def plan_outputs(
    inputs: Sequence[Path],
    output: str,
    *,
    codec: str | None = None,
    overwrite: bool = False,
    skip_existing: bool = False,
) -> Plan:
    """Where each input goes, given `-o`. Nothing is written yet."""
    inputs = list({os.path.abspath(path): path for path in inputs}.values())
    if missing := [path for path in inputs if not path.exists()]:
        raise UserError(f"{name_some(missing)} does not exist. Give a picture, a video or a folder.")
    single = _names_a_file(inputs, output)
    found = [(inputs[0], Path(output))] if single else list(_into_folder(inputs, Path(output)))
    if single and codec and (suffix := Path(output).suffix.lower()) in CONTAINERS and suffix not in CODECS[codec]:
        raise UserError(f"{output} can't hold {codec}. End its name in {' or '.join(CODECS[codec])}.")
    jobs, passed_over, taken = [], [], {target for _, target in found}
    for source, target in found:
        if is_image(target) or (source in inputs and _is_picture(source)):
            jobs.append((source, target))
        elif _is_video(source):
            jobs.append((source, _writable(target, codec, taken)))
            taken.add(jobs[-1][1])
        else:
            passed_over.append(source)
    if not jobs:
        others = f" Passed over: {name_some(passed_over)}." if passed_over else ""
        raise UserError(f"There is no picture or video that can be read in {name_some(inputs)}.{others}")
    _refuse_collisions(jobs)
    if not (overwrite or skip_existing):
        refuse_existing((target for _, target in jobs), "Add --overwrite or --skip-existing, or give another -o.")
    todo = [job for job in jobs if overwrite or not job[1].exists()]
    return Plan(todo, len(jobs) - len(todo), passed_over)
