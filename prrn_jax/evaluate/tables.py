"""A set's summary as a table, for the terminal, Markdown and LaTeX. Names are always escaped."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from prrn_jax.media.files import name_some, printable

_DIGITS = {"ssim_y": 4, "ssim_rgb": 4, "entropy": 3, "streaks_removed": 3, "removed": 3}
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip
_LATEX_METRICS = 4
_LATEX_FITTED = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
    r"\makebox[\linewidth]{\usebox0}\par\smallskip"
)


@dataclass(frozen=True)
class Table:
    """Text in rows, before it is set in any format."""

    title: str
    rows: list[list[str]]  # the first is the header
    notes: Sequence[str] = ()
    groups: Sequence[str] = ()  # a heading above each column's own, which neighbours may share
    ranks: Mapping[tuple[int, int], int] = field(default_factory=dict)  # 1 or 2, by (row, column)
    labels: int = 1  # the first columns, which name a row and stand again in each block of a wide table

    def set_with(self, escape: Callable[[str], str], best: str, second: str) -> list[list[str]]:
        """The rows, escaped, with the best and the second of each column put into these templates."""
        templates = {1: best, 2: second}
        return [
            [templates.get(self.ranks.get((y, x), 0), "%s") % escape(cell) for x, cell in enumerate(row)]
            for y, row in enumerate(self.rows)
        ]

    def spans(self) -> list[tuple[str, int]]:
        """Each group's heading, and over how many columns it goes."""
        return [(title, len(list(columns))) for title, columns in itertools.groupby(self.groups)]

    def with_one_header(self) -> "Table":
        """For a format whose cells can't span columns."""
        header = [
            f"{group} {cell}".strip() for group, cell in itertools.zip_longest(self.groups, self.rows[0], fillvalue="")
        ]
        return replace(self, rows=[header, *self.rows[1:]], groups=())


def number(value: float | None, metric: str, sign: str = "") -> str:
    """A score with its metric's digits. A `sign` of "+" marks a difference."""
    return "no score" if value is None else f"{value:{sign}z.{_DIGITS.get(metric, 2)}f}"


def _difference(metric: str, cell: dict[str, Any]) -> str:
    ends = " to ".join(number(end, metric, "+") for end in cell["interval"] or ())
    return ": ".join(filter(None, [number(cell["difference"], metric, "+"), ends]))


def _cell(metric: str, cell: dict[str, Any]) -> str:
    text = number(cell["mean"], metric)
    if cell.get("difference") is not None:
        text += f" ({_difference(metric, cell)})"
    return text + (f", {cell['unscored']} unscored" if cell["unscored"] else "")


def set_table(name: str, summary: dict[str, Any]) -> Table:
    """The table of one set's summary."""
    count, published = summary["count"], summary["published_count"]
    partial = published not in (None, count)
    pictures = f"{count} of {published}" if partial else str(count)
    metrics = list(next(iter(summary["methods"].values()), {}))
    rows = [["method", "pictures", *metrics]]
    rows += [[row, pictures, *(_cell(m, cells[m]) for m in metrics)] for row, cells in summary["methods"].items()]
    notes = [f"The published set has {published} pictures, so these are not its scores."] if partial else []
    notes += [f"Left out: {failure}" for failure in summary["unreadable"]]
    notes += [
        f"Overlap: {method} was trained on photos that match {len(names)} of these: {name_some(names)}."
        for method, names in summary["trained_on"].items()
    ]
    for need in dict.fromkeys(summary["not_scored"].values()):
        lacking = [metric for metric, needed in summary["not_scored"].items() if needed == need]
        notes.append(f"Not scored, for want of {need}: {', '.join(lacking)}.")
    return Table(name, rows, notes, labels=2)


def between_table(name: str, summary: dict[str, Any]) -> Table:
    """The paired differences between every two methods on a set."""
    rows = [["method", "less", *summary["between"][0]["metrics"]]]
    rows += [
        [pair["method"], pair["less"], *itertools.starmap(_difference, pair["metrics"].items())]
        for pair in summary["between"]
    ]
    note = "Mean differences, picture by picture, with their 95% intervals."
    return Table(f"{name}: between methods", rows, [note], labels=2)


def as_text(table: Table, width: int = 10_000) -> str:
    """Aligned columns; those that don't fit in `width` go on in a further block."""
    columns = [[printable(cell) for cell in column] for column in zip(*table.with_one_header().rows, strict=True)]
    columns = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    blocks = [columns[: table.labels + 1]]
    for column in columns[table.labels + 1 :]:
        if sum(len(other[0]) + 2 for other in blocks[-1]) + len(column[0]) > width:
            blocks.append(columns[: table.labels])
        blocks[-1].append(column)
    texts = ["\n".join("  ".join(row).rstrip() for row in zip(*block, strict=True)) for block in blocks]
    return "\n".join([printable(table.title), "\n\n".join(texts), *map(printable, table.notes)])


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is."""
    return (
        re.sub(r"[\\`*\[\]|#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
        .replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
    )


def as_markdown(table: Table) -> str:
    """The table under its title, with its notes."""
    lines = [
        "| " + " | ".join(row) + " |"
        for row in table.with_one_header().set_with(markdown_text, "**%s**", "<ins>%s</ins>")
    ]
    lines.insert(1, "|---" * len(table.rows[0]) + "|")
    return "\n\n".join([f"## {markdown_text(table.title)}", "\n".join(lines), *map(markdown_text, table.notes)])


def latex_text(text: str) -> str:
    """Text that LaTeX shows as it is."""
    return "".join(_LATEX.get(character, character) for character in printable(text))


def _latex_rows(row: list[str], cells: Sequence[str]) -> list[list[str]]:
    """Differences and intervals go on a line of their own, to keep the table narrow."""
    found = [
        re.fullmatch(r"(-?[0-9.]+) (\(.*)|([-+][0-9.]+): (.* to .*)", cell) if n > 1 else None
        for n, cell in enumerate(cells)
    ]
    if not any(found):
        return [row]
    upper = [(one[1] or one[3]) if one else text for one, text in zip(found, row, strict=True)]
    return [upper, [(one[2] or one[4]) if one else "" for one in found]]


def _tabular(table: Table) -> list[str]:
    rows = table.set_with(latex_text, r"\textbf{%s}", r"\underline{%s}")
    header, *body = (
        " & ".join(line) + r" \\" for both in zip(rows, table.rows, strict=True) for line in _latex_rows(*both)
    )
    groups = " & ".join(rf"\multicolumn{{{count}}}{{c}}{{{latex_text(title)}}}" for title, count in table.spans())
    return [
        rf"\sbox0{{\begin{{tabular}}{{l{'r' * (len(table.rows[0]) - 1)}}}", r"\hline",
        *([groups + r" \\"] if groups else []), header, r"\hline", *body, r"\hline", r"\end{tabular}}", _LATEX_FITTED,
    ]  # fmt: skip


def _in_blocks(table: Table) -> list[Table]:
    """A set's table has wide cells, so only a few metrics stand side by side."""
    starts = range(table.labels, len(table.rows[0]), _LATEX_METRICS)
    if table.groups or len(starts) < 2:
        return [table]
    blocks = ([row[: table.labels] + row[at : at + _LATEX_METRICS] for row in table.rows] for at in starts)
    return [replace(table, rows=rows) for rows in blocks]


def as_latex(table: Table, protocol: str = "") -> str:
    """A `table*` environment that needs no package. With graphicx, one that is too wide shrinks to fit."""
    caption = latex_text(" ".join([f"{table.title}.", *table.notes, protocol]).strip())
    return "\n".join([
        r"\begin{table*}", rf"\caption{{{caption}}}", r"\smallskip\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        *(line for block in _in_blocks(table) for line in _tabular(block)), r"\end{table*}",
    ])  # fmt: skip
