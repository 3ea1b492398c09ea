"""A figure like the paper's Figures 4 and 5: a row for each picture, a column for each method, and enlarged insets."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from prrn_jax.errors import UserError
from prrn_jax.evaluate.methods import Method
from prrn_jax.evaluate.runner import INPUT
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.media.files import name_some, printable
from prrn_jax.media.images import read_rgb

_CELL, _GAP, _LINE, _LETTERS = 600, 8, 4, 34  # pixels
_INSET = 0.5  # of a cell's shorter side
_ENLARGED = 2.5
_PAGE_WIDTH = 7  # inches
_RED = (230, 30, 30)


class Chosen(NamedTuple):
    """A row of the figure."""

    test_set: TestSet
    path: Path
    centre: tuple[int, ...] | None = None  # the (x, y) of its inset


def choose(wishes: Sequence[str], sets: Sequence[TestSet]) -> list[Chosen]:
    """The pictures that are named as `[SET/]NAME[@X,Y]`, each by its name or its path."""
    chosen = []
    for wish in wishes if sets else ():
        place = re.fullmatch(r"(.*)@([0-9]+),([0-9]+)", wish)
        name, centre = (place[1], (int(place[2]), int(place[3]))) if place else (wish, None)
        found = [
            Chosen(test_set, path, centre)
            for test_set in sets
            for path in test_set.inputs
            for relative in [path.relative_to(test_set.root).as_posix()]
            if name in (relative, f"{test_set.name}/{relative}", str(path))
        ]
        if len(found) != 1:
            names = [f"{one.test_set.name}/{one.path.name}" for one in found] or [
                f"{sets[0].name}/{sets[0].inputs[0].name}"
            ]
            raise UserError(
                f"--figure {name} names {len(found)} pictures of the sets. Give one, as in {name_some(names)}."
            )
        chosen += found
    return chosen


def _inset_box(rainy: np.ndarray, outputs: Sequence[np.ndarray], centre: tuple[int, ...] | None) -> tuple[int, ...]:
    """By default, where the methods change the picture's fine detail most, outside the inset's own corner."""
    height, width = rainy.shape[:2]
    side = max(round(min(height, width) * _INSET / _ENLARGED), 1)
    if centre is None:
        changes = [output.mean(-1, np.float32) - rainy.mean(-1, np.float32) for output in outputs]
        change = cv2.blur(np.sum([np.abs(x - cv2.blur(x, (15, 15))) for x in changes], 0), (side, side))
        hidden = round(_INSET * min(height, width)) + side // 2
        change[-hidden:, -hidden:] = -1
        centre = tuple(map(int, np.unravel_index(change.argmax(), change.shape)[::-1]))
    left, top = np.clip(np.subtract(centre, side // 2), 0, (width - side, height - side)).tolist()
    return left, top, left + side, top + side


def _cell(pixels: np.ndarray, box: tuple[int, ...]) -> Image.Image:
    image, scale = Image.fromarray(pixels), _CELL / pixels.shape[1]
    cell = image.resize((_CELL, max(round(scale * image.height), 1)), Image.Resampling.LANCZOS)
    side, draw = max(round(_INSET * min(cell.size)), 1), ImageDraw.Draw(cell)
    draw.rectangle([scale * at for at in box], outline=_RED, width=_LINE)
    corner = cell.width - side, cell.height - side
    cell.paste(image.crop(box).resize((side, side), Image.Resampling.BICUBIC), corner)  # type: ignore[arg-type]
    draw.rectangle((*corner, cell.width - 1, cell.height - 1), outline=_RED, width=_LINE)
    return cell


def figure_files(chosen: Sequence[Chosen], methods: Sequence[Method]) -> tuple[bytes, bytes]:
    """As PNG and as PDF. A method with no output for a picture leaves its cell white."""
    with_truth, rows = any(one.test_set.references for one in chosen), []
    for test_set, path, centre in chosen:
        rainy = read_rgb(path)
        outputs = [method.output(path, rainy) if method.covers(test_set) else None for method in methods]
        truth = read_rgb(test_set.references[test_set.inputs.index(path)]) if test_set.references else None
        box = _inset_box(rainy, [rainy, *(output for output in outputs if output is not None)], centre)
        rows.append([None if pixels is None else _cell(pixels, box) for pixels in (rainy, *outputs, truth)])
    titles = [INPUT, *(method.name for method in methods), *(["ground truth"] if with_truth else [])]
    tops = np.cumsum([0, *(row[0].height + _GAP for row in rows if row[0])]).tolist()
    sheet = Image.new("RGB", (len(titles) * (_CELL + _GAP) - _GAP, tops[-1] + 2 * _LETTERS), "white")
    for column, title in enumerate(map(printable, titles)):
        left = column * (_CELL + _GAP)
        for top, row in zip(tops, rows, strict=False):
            if cell := row[column]:
                sheet.paste(cell, (left, top))
        size = _LETTERS * min(len(titles) / 4 + 0.25, 1.5)
        font = ImageFont.load_default(
            size * min(0.95 * _CELL / max(ImageFont.load_default(size).getlength(title), 1), 1)
        )
        ImageDraw.Draw(sheet).text((left + _CELL / 2, tops[-1] + _LETTERS), title, "black", font, "mm")
    sheet.save(png := io.BytesIO(), "PNG", compress_level=3)
    sheet.save(pdf := io.BytesIO(), "PDF", resolution=sheet.width / _PAGE_WIDTH, quality=97, subsampling=0)
    return png.getvalue(), pdf.getvalue()
