"""A folder of lifted rain: `input/`, `target/` and `layers/`, each with a folder for each clip, and `sheet.png`."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.lift.clip import Pair, lift_clip
from prrn_jax.lift.rain import rain_layer
from prrn_jax.media.files import printable
from prrn_jax.media.images import Picture, write_picture
from prrn_jax.media.sheets import contact_sheet
from prrn_jax.video.clips import Clip

log = logging.getLogger(__name__)
CONTENTS = ("input", "target", "layers", "sheet.png")
FRAMES = 60  # from each clip, by default
_CELL = 320
_ON_SHEET = 40  # clips


def _sheet_row(name: str, pair: Pair, layer: np.ndarray) -> list[np.ndarray]:
    """Where the frame has the most rain: before, after, and the layer four times as bright."""
    cover = cv2.blur(np.minimum(layer, 8).astype(np.float32), (_CELL, _CELL), borderType=cv2.BORDER_CONSTANT)
    top, left = (max(int(at) - _CELL // 2, 0) for at in np.unravel_index(cover.argmax(), cover.shape))
    shown = cv2.cvtColor(cv2.convertScaleAbs(layer, alpha=4), cv2.COLOR_GRAY2RGB)
    row = [picture[top : top + _CELL, left : left + _CELL].copy() for picture in (pair.rainy, pair.target, shown)]
    cv2.putText(row[-1], printable(name), (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0))
    return row


def _write_pairs(folder: Path, name: str, pairs: Iterable[Pair]) -> list[list[np.ndarray]]:
    """Returns each one's row for the sheet."""
    rows = []
    for pair in pairs:
        layer = rain_layer(pair.rainy, pair.target)
        for kind, pixels in zip(CONTENTS, (pair.rainy, pair.target, layer[..., None]), strict=False):
            write_picture(folder / kind / name / f"{pair.number:05d}.png", Picture(pixels))
        rows.append(_sheet_row(name, pair, layer))
    return rows


def lift_into(folder: Path, clips: Sequence[Clip], count: int = FRAMES) -> dict[Clip, int]:
    """Write up to `count` pairs of each clip, and return how many. A clip that gives none is named, with the reason."""
    written, sheet = {}, []
    taken: set[str] = set()
    with progress.bar("lifting", len(clips)) as advance:
        for clip in clips:
            name = clip.name
            while name.casefold() in taken:
                name += "+"
            taken.add(name.casefold())
            try:
                rows = _write_pairs(folder, name, lift_clip(clip, count))
                written[clip] = len(rows)
                sheet.append(rows[len(rows) // 3] + rows[2 * len(rows) // 3])
            except UserError as error:
                log.warning("%s", error)
            advance()
    if not written:
        raise UserError("No clip has usable rain. Film bright streaks against darker ground, with little else moving.")
    write_picture(folder / "sheet.png", Picture(contact_sheet(sheet[:_ON_SHEET])))
    return written
