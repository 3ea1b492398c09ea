"""Matching rainy pictures with their ground truth by name."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import is_image, list_images, name_some

INPUT_FOLDERS = ("input", "rain", "rainy", "rainy_image", "rainy_images", "data")
TARGET_FOLDERS = ("target", "norain", "gt", "clean", "groundtruth", "ground_truth")
_ROLE = "no[-_]?rain|derain(?:ed)?|rainy?|clean|gt|target|input|output"
# `x2` ends the names of Rain200's rainy pictures.
_ROLE_AT_AN_END = re.compile(rf"^(?:{_ROLE})(?:[-_ ]|(?=\d))|(?:[-_ ]|(?<=\d))(?:{_ROLE}|x2)$")
_NUMBERED = re.compile(r"[-_]\d+$")  # one of several rains on a photo, as in Rain1400


def _key(path: Path, root: Path, *, roles: bool) -> str:
    relative = path.relative_to(root)
    stem = relative.stem.casefold()
    return (relative.parent / (_ROLE_AT_AN_END.sub("", stem) if roles else stem)).as_posix().casefold()


def _grouped(paths: Sequence[Path], root: Path, *, roles: bool) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[_key(path, root, roles=roles)].append(path)
    return groups


def match(
    images: Sequence[Path],
    root: Path,
    others: Sequence[Path],
    other_root: Path,
    *,
    spare_others: bool = False,
    many_to_one: bool = False,
) -> list[tuple[Path, Path]]:
    """Pair each image with the one other picture of its name, less its suffix and words such as `rain` or `gt`.

    Unless `spare_others`, each of `others` must be used too. With `many_to_one`, `1_1` and `1_2` may share `1`.
    """
    left, right = _grouped(images, root, roles=False), _grouped(others, other_root, roles=False)
    if left.keys() != right.keys():
        left, right = _grouped(images, root, roles=True), _grouped(others, other_root, roles=True)
    partner = {key: key if key in right or not many_to_one else _NUMBERED.sub("", key) for key in left}
    for key in left:
        if clash := next((group for group in (left[key], right.get(partner[key], [])) if len(group) > 1), None):
            raise UserError(f"Ambiguous names: {name_some(clash)} stand for the same picture. Keep one of them.")
    if alone := [group[0] for key, group in left.items() if partner[key] not in right]:
        raise UserError(f"Nothing in {other_root} matches {name_some(alone)}. Add or rename the files.")
    used = set(partner.values())
    if not spare_others and (alone := [group[0] for key, group in right.items() if key not in used]):
        raise UserError(f"Nothing in {root} matches {name_some(alone)}. Add or rename the files.")
    return [(group[0], right[partner[key]][0]) for key, group in left.items()]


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
