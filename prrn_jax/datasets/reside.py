"""Telling clean photos from the hazy copies and maps that RESIDE keeps beside them."""

import logging
import re
from functools import cache
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.media.files import list_images, name_some

log = logging.getLogger(__name__)


def _folder_name(words: str) -> re.Pattern[str]:
    """Matches `hazy`, `ITS_hazy` and `hazy_images`, say."""
    return re.compile(rf"((its|ots|sots|train|val|test)[-_ ])?({words})([-_ ]?(images|maps?))?", re.IGNORECASE)


_CLEAN = _folder_name("clear|clean|gt")
_DERIVED = _folder_name("haze|hazy|trans|transmission")
_DEPTH = _folder_name("depth")
_HAZY_COPY = re.compile(r"(.+)_\d+(\.\d+)?_\d\.\d+")  # the clear photo's name, then two numbers of its haze


def _has_photos_beside(folder: Path) -> bool:
    """Whether a folder lies beside one of clean photos, or another of RESIDE's kind."""
    return any(
        other != folder and other.is_dir() and (_CLEAN.fullmatch(other.name) or _DERIVED.fullmatch(other.name))
        for other in folder.parent.iterdir()
    )


def list_clean_photos(folder: Path) -> list[Path]:
    """The pictures below `folder`, less hazy copies, transmission maps and depth maps. There is at least one."""

    @cache
    def derived(place: Path) -> bool:
        # By itself, a folder called `haze` or `trans` may be anybody's album.
        return bool(_DERIVED.fullmatch(place.name)) and _has_photos_beside(place)

    root = folder.absolute()
    outer = [] if _CLEAN.fullmatch(root.name) else [root.parent, root]  # it may be hazy/, or hazy/part1
    pictures = list_images(folder)
    names = {path.stem for path in pictures}
    photos, passed_over = [], set()
    for path in pictures:
        inner = [root / parent for parent in path.relative_to(folder).parents][:-1]
        copy = _HAZY_COPY.fullmatch(path.stem)
        if place := next(filter(derived, [*outer, *reversed(inner)]), None):
            passed_over.add(place)
        elif copy and copy[1] in names:
            passed_over.add(path.parent)
        elif not any(_DEPTH.fullmatch(parent.name) for parent in inner):
            photos.append(path)
    if not photos:
        raise UserError(f"{folder} holds only hazy copies and maps. Give the folder that has the clear photos.")
    if passed_over:
        log.info("Passed over the hazy copies and transmission maps in %s.", name_some(sorted(passed_over)))
    return photos
