"""Scores quoted from other papers: a CSV file with the columns `method` and `set`, and one for each metric."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

from prrn_jax.errors import UserError
from prrn_jax.evaluate.scorer import METRICS
from prrn_jax.media.layouts import LAYOUTS, plain

Quoted = dict[str, dict[str, dict[str, float]]]  # by method, set and metric
_METRICS = {plain(name): name for name in METRICS} | {"psnr": "psnr_y", "ssim": "ssim_y"}
_NO_SCORE = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "#n/a")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]{1,2})?")
_EXAMPLE = "Its header must be like: method,set,brisque,entropy"


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """The header and the rows below it, with their line numbers, by the first separator that gives a header."""
    try:
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [" ".join(cell.split()) for cell in row]) for row in reader]
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}.") from error
        for start, (_, row) in enumerate(rows):
            if {"method", "set"} <= set(map(plain, row)):
                return [(line, row) for line, row in rows[start:] if any(row)]
    raise UserError(f"{path} has no columns named method and set. {_EXAMPLE}")


def _score(cell: str, place: str) -> float | None:
    text = cell.lower().replace("\N{MINUS SIGN}", "-").removeprefix("'")
    if text in _NO_SCORE:
        return None
    if not _NUMBER.fullmatch(text):
        raise UserError(f"{place}: {cell!r} is not a number. Give the score alone, or leave the cell empty.")
    return float(text.replace(",", "."))  # no score has thousands, so a comma is the decimal one


def read_published(path: Path, sets: Collection[str]) -> Quoted:
    """A set is one of the five benchmarks, or of `sets`."""
    (_, header), *rows = _rows(path)
    names = [plain(cell) for cell in header]
    columns = [_METRICS.get(name, name) for name in names]
    for n, (cell, column) in enumerate(zip(header, columns, strict=True)):
        has_numbers = any(_NUMBER.match(row[n]) for _, row in rows if n < len(row))  # notes are passed over
        if cell and ((has_numbers and column not in ("method", "set", *METRICS)) or columns.count(column) > 1):
            cause = "stands twice" if columns.count(column) > 1 else f"is none of {', '.join(METRICS)}"
            raise UserError(f"{path}: the column {cell!r} {cause}. {_EXAMPLE}")
    known = {alias: name for name, layout in LAYOUTS.items() for alias in layout.aliases}
    known |= {plain(name) or name: name for name in sets}
    quoted: Quoted = {}
    for line, row in rows:
        place, cells = f"{path}, line {line}", dict(zip(columns, row + [""] * len(columns), strict=False))
        if row == header:
            continue
        if any(cell for n, cell in enumerate(row) if n >= len(header) or not header[n]):
            raise UserError(f"{place} has a cell in no named column. Put a number with a decimal comma in quotes.")
        method, name = cells["method"], known.get(plain(cells["set"]) or cells["set"])
        if not method or name is None:
            raise UserError(
                f"{place} needs a method, and as its set one of {', '.join(dict.fromkeys(known.values()))}."
            )
        method = next((other for other in quoted if other.casefold() == method.casefold()), method)
        if name in quoted.setdefault(method, {}):
            raise UserError(f"{place} gives {method} on {name} a second time. Keep one of the two.")
        scores = {metric: _score(cell, place) for metric, cell in cells.items() if metric in METRICS}
        quoted[method][name] = {metric: score for metric, score in scores.items() if score is not None}
    if not any(scores for of_method in quoted.values() for scores in of_method.values()):
        raise UserError(f"{path} holds no scores. {_EXAMPLE}")
    return quoted
