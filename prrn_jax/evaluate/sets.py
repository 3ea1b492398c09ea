"""The sets to evaluate on."""

import logging
from dataclasses import dataclass
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images
from prrn_jax.media.layouts import LAYOUTS
from prrn_jax.media.pairing import list_pairs, pair_folders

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


def open_set(name: str, folder: Path) -> TestSet:
    """A paired set, one of the five benchmarks if it has that name, or else a plain folder of rainy pictures."""
    if found := pair_folders(folder):
        inputs, references = map(list, zip(*list_pairs(folder), strict=True))
        return TestSet(name, found[0], inputs, references, _PAIRED_COUNTS.get(folder.resolve().name.lower()))
    if name not in LAYOUTS:
        return TestSet(name, folder, list_images(folder))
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
            if folder.is_dir() and folder not in named.values() and pair_folders(folder):
                name = folder.resolve().name
                name = f"{name}_paired" if name in LAYOUTS else name
                folders[folder.relative_to(data_dir).as_posix() if name in folders else name] = folder
    folders |= named
    if not folders:
        raise UserError("There is no set to evaluate on. Give the benchmarks' folder, or --set NAME=DIR.")
    return [open_set(name, folder) for name, folder in folders.items()]
