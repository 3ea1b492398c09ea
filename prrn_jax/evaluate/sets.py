"""The sets to evaluate on."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import file_digest, is_video, list_images, name_some, walk
from prrn_jax.media.images import Picture, write_picture
from prrn_jax.media.layouts import LAYOUTS
from prrn_jax.media.pairing import INPUT_FOLDERS, list_pairs, looks_like_truth, match, pair_folders
from prrn_jax.video.clips import list_clips

log = logging.getLogger(__name__)
# The published sizes of common paired test sets.
_PAIRED_COUNTS = {
    "rain100l": 100,
    "rain100h": 100,
    "rain200l": 200,
    "rain200h": 200,
    "raindrop": 58,
    "spa": 1000,
}


@dataclass(frozen=True)
class TestSet:
    """Rainy pictures, with their ground truth if they have any, and how many the published set has."""

    name: str
    root: Path  # the folder that the inputs' names are relative to
    inputs: list[Path]
    references: list[Path] | None = None
    published: int | None = None
    masks: list[Path] | None = None  # of the streaks
    is_clip: bool = False  # the inputs are its frames, in order


def _masked_set(name: str, folder: Path) -> TestSet | None:
    """One with `mask/` beside its rainy pictures."""
    children = {child.name.lower(): child for child in folder.glob("*") if child.is_dir()}
    inputs, masks = (
        next((children[n] for n in names if n in children), None) for names in (INPUT_FOLDERS, ("mask", "masks"))
    )
    if inputs is None or masks is None:
        return None
    paths, found = map(list, zip(*match(list_images(inputs), inputs, list_images(masks), masks), strict=True))
    return TestSet(name, inputs, paths, masks=found)


def _plain_set(name: str, folder: Path) -> TestSet:
    images = list_images(folder)
    if truths := [path for path in images if looks_like_truth(path.relative_to(folder))]:
        raise UserError(
            f"{name_some(truths, 2)} would be scored as rain, but looks like ground truth. "
            "Lay pairs out as input/ and target/, or give the folder of the rainy pictures alone."
        )
    return TestSet(name, folder, images)


def open_clips(name: str, path: Path, store: Path) -> list[TestSet]:
    """A set for each clip at `path`, or for the frames of a paired set. A video's frames are unpacked into `store`."""
    if pair_folders(path):
        return [replace(open_set(name, path), is_clip=True)]
    if path.is_dir() and not any(map(is_video, walk(path))):
        _plain_set(name, path)
    clips, sets = list_clips(path), []
    for clip in clips:
        folder, files = clip.path, list(clip.files)
        if not folder.is_dir():
            folder, files = store / file_digest(clip.path)[:16], []
            for number, frame in enumerate(clip.frames()):
                files.append(folder / f"{number:05d}.png")
                if not files[-1].exists():
                    write_picture(files[-1], Picture(frame), overwrite=True, like=clip.files)
        title = name if len(clips) == 1 else f"{name}/{clip.path.relative_to(path).as_posix()}"
        sets.append(TestSet(title, folder, files, is_clip=True))
    return sets


def open_set(name: str, folder: Path) -> TestSet:
    """A paired set, one of the five benchmarks if it has that name, or else a plain folder of rainy pictures."""
    if found := pair_folders(folder):
        inputs, references = map(list, zip(*list_pairs(folder), strict=True))
        return TestSet(name, found[0], inputs, references, _PAIRED_COUNTS.get(folder.resolve().name.lower()))
    if masked := _masked_set(name, folder):
        return masked
    if name not in LAYOUTS:
        return _plain_set(name, folder)
    layout = LAYOUTS[name]
    inputs = layout.rainy_inputs(folder)
    return TestSet(
        name,
        inputs[0].parents[1 if layout.clips and inputs[0].parent != folder else 0],
        inputs,
        None,
        layout.published,
    )


def find_sets(data_dir: Path | None, named: dict[str, Path]) -> list[TestSet]:
    """The benchmarks and the paired sets up to two levels inside `data_dir`, then the user's own."""
    folders: dict[str, Path] = {}
    if data_dir is not None:
        if not data_dir.is_dir():
            raise UserError(f"{data_dir} is not a folder. Give the folder that the benchmarks were unpacked in.")
        for name, layout in LAYOUTS.items():
            if folder := named.get(name) or layout.locate(data_dir):
                folders[name] = folder
            else:
                log.info("Not found: %s. %s", name, layout.directions)
        for folder in (data_dir, *sorted(data_dir.glob("*")), *sorted(data_dir.glob("*/*"))):
            if (
                folder.is_dir()
                and folder not in named.values()
                and (pair_folders(folder) or ((folder / "mask").is_dir() and _masked_set("", folder)))
            ):
                name = folder.resolve().name
                name = f"{name}_{'paired' if pair_folders(folder) else 'masked'}" if name in LAYOUTS else name
                folders[folder.relative_to(data_dir).as_posix() if name in folders else name] = folder
    folders |= named
    return [open_set(name, folder) for name, folder in folders.items()]
