"""A folder of lifted rain: `input/`, `target/` and `layers/`, each with a folder for each clip, and `sheet.png`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.lift.clip import lift_clip
from prrn_jax.lift.rain import rain_layer
from prrn_jax.media.files import printable, spread_over
from prrn_jax.media.images import Picture, read_rgb, write_picture
from prrn_jax.media.sheets import contact_sheet
from prrn_jax.video.clips import Clip

log = logging.getLogger(__name__)
_KINDS = ("input", "target", "layers")
CONTENTS = (*_KINDS, "sheet.png")
FRAMES = 60  # from each clip, by default
_CELL = 320
_ON_SHEET = 40  # clips


def _sheet_cells(folder: Path, file: str) -> list[np.ndarray]:
    """Where a frame has the most rain: before, after, and the layer four times as bright."""
    rainy, target, layer = (read_rgb(folder / kind / file) for kind in _KINDS)
    cover = cv2.blur(np.minimum(layer[..., 0], 8).astype(np.float32), (_CELL, _CELL), borderType=cv2.BORDER_CONSTANT)
    top, left = (max(int(at) - _CELL // 2, 0) for at in np.unravel_index(cover.argmax(), cover.shape))
    shown = cv2.convertScaleAbs(layer, alpha=4)
    row = [picture[top : top + _CELL, left : left + _CELL].copy() for picture in (rainy, target, shown)]
    cv2.putText(row[-1], printable(Path(file).parent), (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0))
    return row


def _write_pairs(folder: Path, name: str, clip: Clip, count: int) -> list[str]:
    """Returns their files' names."""
    files = []
    for pair in lift_clip(clip, count):
        files.append(f"{name}/{pair.number:05d}.png")
        layer = rain_layer(pair.rainy, pair.target)
        for kind, pixels in zip(_KINDS, (pair.rainy, pair.target, layer[..., None]), strict=True):
            write_picture(folder / kind / files[-1], Picture(pixels), like=clip.files)
    return files


def lift_into(folder: Path, clips: Sequence[Clip], count: int = FRAMES) -> dict[Clip, int]:
    """Write up to `count` pairs of each clip, and return how many. A clip that gives none is named, with the reason."""
    written = {}
    taken: set[str] = set()
    with progress.bar("lifting", len(clips)) as advance:
        for clip in clips:
            name = clip.name
            while name.casefold() in taken:
                name += "+"
            taken.add(name.casefold())
            try:
                written[clip] = _write_pairs(folder, name, clip, count)
            except UserError as error:
                log.warning("%s", error)
            advance()
    if not written:
        raise UserError("No clip has usable rain. Film bright streaks against darker ground, with little else moving.")
    shown = list(written)[:_ON_SHEET]
    rows = [[cell for file in spread_over(written[clip], 2) for cell in _sheet_cells(folder, file)] for clip in shown]
    sources = [file for clip in shown for file in clip.files]
    write_picture(folder / "sheet.png", Picture(contact_sheet(rows)), like=sources)
    return {clip: len(files) for clip, files in written.items()}
