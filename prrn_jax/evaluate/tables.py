"""A set's summary as a table, for the terminal, Markdown and LaTeX. Names are always escaped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from prrn_jax.media.files import name_some, printable

_DIGITS = {"ssim_y": 4, "ssim_rgb": 4, "entropy": 3}
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip


@dataclass(frozen=True)
class Table:
    """Text in rows, before it is set in any format."""

    title: str
    rows: list[list[str]]  # the first is the header
    notes: Sequence[str] = ()


def number(value: float | None, metric: str, sign: str = "") -> str:
    """A score with its metric's digits. A `sign` of "+" marks a difference."""
    return "no score" if value is None else f"{value:{sign}z.{_DIGITS.get(metric, 2)}f}"


def _cell(metric: str, cell: dict[str, Any]) -> str:
    text = number(cell["mean"], metric)
    if cell.get("difference") is not None:
        ends = [number(end, metric, "+") for end in cell["interval"] or ()]
        text += f" ({number(cell['difference'], metric, '+')}{': ' * bool(ends)}{' to '.join(ends)})"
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
    return Table(name, rows, notes)


def as_text(table: Table, width: int = 10_000) -> str:
    """Aligned columns; those that don't fit in `width` go on in a further block."""
    columns = [[printable(cell) for cell in column] for column in zip(*table.rows, strict=True)]
    columns = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    blocks = [columns[:3]]
    for column in columns[3:]:
        if sum(len(other[0]) + 2 for other in blocks[-1]) + len(column[0]) > width:
            blocks.append(columns[:2])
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
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in table.rows]
    lines.insert(1, "|---" * len(table.rows[0]) + "|")
    return "\n\n".join([f"## {markdown_text(table.title)}", "\n".join(lines), *map(markdown_text, table.notes)])


def latex_text(text: str) -> str:
    """Text that LaTeX shows as it is."""
    return "".join(_LATEX.get(character, character) for character in printable(text))


def as_latex(table: Table, protocol: str) -> str:
    """A `table` environment that needs no package. Differences go on a line of their own, to keep it narrow."""
    lines = []
    for row in table.rows:
        split = [cell.partition(" (") for cell in row[2:]]
        lines.append([*row[:2], *(mean for mean, _, _ in split)])
        if any(rest for _, _, rest in split):
            lines.append(["", "", *(bracket.strip() + rest for _, bracket, rest in split)])
    header, *body = (" & ".join(map(latex_text, line)) + r" \\" for line in lines)
    caption = latex_text(" ".join([f"{table.title}.", *table.notes, protocol]))
    return "\n".join([
        r"\begin{table*}", r"\centering\scriptsize", rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(table.rows[0]) - 1)}}}", r"\hline", header, r"\hline", *body, r"\hline",
        r"\end{tabular}", r"\end{table*}",
    ])  # fmt: skip
