"""Matching rainy pictures with their ground truth by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import is_image, list_images, name_some

INPUT_FOLDERS = ("input", "rain", "rainy", "rainy_image", "rainy_images", "data")
TARGET_FOLDERS = ("target", "norain", "gt", "clean", "groundtruth", "ground_truth")
_ROLE = "no[-_]?rain|derain(?:ed)?|rainy?|clean|gt|target|input|output"
# `x2` ends the names of Rain200's rainy pictures.
_ROLE_AT_AN_END = re.compile(rf"^(?:{_ROLE})(?:[-_ ]|(?=\d))|(?:[-_ ]|(?<=\d))(?:{_ROLE}|x2)$")
_TRUTH = re.compile(r"(?<![a-z])(gt|ground[-_ ]?truths?|no[-_]?rain|clean|targets?|labels?|masks?)(?![a-z])")
_NUMBERED = re.compile(r"[-_]\d+$")  # one of several rains on a photo, as in Rain1400


def _key(path: Path, root: Path, *, roles: bool, ending: str) -> str:
    relative = path.relative_to(root)
    stem = relative.stem.casefold().removesuffix(ending)
    return (relative.parent / (_ROLE_AT_AN_END.sub("", stem) if roles else stem)).as_posix().casefold()


def _grouped(paths: Sequence[Path], root: Path, *, roles: bool, ending: str = "") -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[_key(path, root, roles=roles, ending=ending)].append(path)
    return groups


def _common_endings(paths: Sequence[Path]) -> list[str]:
    """What all the names end in, such as `_out` or `_PReNet`, the shortest first. None cuts into a word or a number."""
    stems = [path.stem.casefold() for path in paths]
    starts = (found.start() for found in re.finditer(r"[-_ .]|(?<=\d)[^\W\d]", stems[0]))
    endings = [stems[0][start:] for start in starts if start and all(stem.endswith(stems[0][start:]) for stem in stems)]
    return [ending for ending in reversed(endings) if re.search(r"[^\W\d_]", ending)]


def _partners(left: Collection[str], right: Collection[str], many_to_one: bool) -> dict[str, str]:
    return {key: key if key in right or not many_to_one else _NUMBERED.sub("", key) for key in left}


def match(
    images: Sequence[Path],
    root: Path,
    others: Sequence[Path],
    other_root: Path,
    *,
    spare_others: bool = False,
    many_to_one: bool = False,
) -> list[tuple[Path, Path]]:
    """Pair each image with the one other picture of its name, less words such as `rain` or `gt`, or a common ending.

    Unless `spare_others`, each of `others` must be used too. With `many_to_one`, `1_1` and `1_2` may share `1`.
    """
    endings = [("", ""), *((ending, "") for ending in _common_endings(images))]
    endings += [("", ending) for ending in _common_endings(others)]
    tried = (
        (_grouped(images, root, roles=roles, ending=own), _grouped(others, other_root, roles=roles, ending=other))
        for own, other in endings
        for roles in (False, True)
    )
    fitting = (both for both in tried if set(_partners(*both, many_to_one).values()) <= both[1].keys())
    left, right = next(fitting, (_grouped(images, root, roles=True), _grouped(others, other_root, roles=True)))
    partner = _partners(left, right, many_to_one)
    for key in left:
        if clash := next((group for group in (left[key], right.get(partner[key], [])) if len(group) > 1), None):
            raise UserError(f"Ambiguous names: {name_some(clash)} stand for the same picture. Keep one of them.")
    if alone := [group[0] for key, group in left.items() if partner[key] not in right]:
        raise UserError(f"Nothing in {other_root} matches {name_some(alone)}. Add or rename the files.")
    used = set(partner.values())
    if not spare_others and (alone := [group[0] for key, group in right.items() if key not in used]):
        raise UserError(f"Nothing in {root} matches {name_some(alone)}. Add or rename the files.")
    return [(group[0], right[partner[key]][0]) for key, group in left.items()]


def looks_like_truth(relative: Path) -> bool:
    """Whether a picture's name, or a folder on the way to it, says that it is ground truth or a mask."""
    return any(_TRUTH.search(part.casefold()) for part in (*relative.parent.parts, relative.stem))


def pair_folders(folder: Path) -> tuple[Path, Path] | None:
    """The folders of inputs and of targets, if `folder` is laid out as a paired set."""
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    inputs, targets = (
        [child for child in children if child.is_dir() and child.name.lower() in names]
        for names in (INPUT_FOLDERS, TARGET_FOLDERS)
    )
    if not targets and any(is_image(child) and child.name.lower().startswith("norain") for child in children):
        targets = [folder]
    if not inputs or not targets:
        return None
    if len(inputs) > 1 or len(targets) > 1:
        raise UserError(f"{folder} is ambiguous: it has {name_some(inputs + targets)}. Keep one folder of each kind.")
    return inputs[0], targets[0]


def list_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """The (rainy, ground truth) files of a paired set."""
    found = pair_folders(folder)
    if found is None:
        list_images(folder)  # names a missing or empty folder
        raise UserError(
            f"{folder} is not a set of pairs. It needs input/ and target/, rain/ and norain/, rain/ and gt/, "
            "data/ and gt/, rainy_image/ and ground_truth/, or norain-N.png beside rainy/rain-N.png."
        )
    inputs, targets = found
    if targets != folder:
        return match(list_images(inputs), inputs, list_images(targets), targets, many_to_one=True)
    # Rain100's own layout also holds rain masks and streak layers, under other names.
    rainy = [path for path in list_images(inputs) if re.match(r"rain[-_]?\d", path.name.lower())]
    truth = [path for path in list_images(folder) if path.parent == folder and path.name.lower().startswith("norain")]
    return match(rainy, inputs, truth, folder)


def require_same_size(path: Path, shape: Sequence[int], other: Path, other_shape: Sequence[int]) -> None:
    """Refuse two pictures of different heights or widths, by name."""
    if shape[:2] != other_shape[:2]:
        raise UserError(
            f"{path} is {shape[1]}x{shape[0]}, but {other} is {other_shape[1]}x{other_shape[0]}. "
            "Nothing is resized: give pictures of equal size."
        )
