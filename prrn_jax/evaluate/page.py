"""The report as one HTML page that needs no network."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np

from prrn_jax.evaluate.methods import Method
from prrn_jax.evaluate.runner import Result
from prrn_jax.evaluate.scorer import LOWER_IS_BETTER
from prrn_jax.evaluate.summary import differences
from prrn_jax.evaluate.tables import Table, number
from prrn_jax.media.files import printable
from prrn_jax.media.images import read_rgb, shrink

CASES = 2  # best and worst pictures shown for each method and set
_MAX_SIDE = 1024


def _text(value: str) -> str:
    return escape(printable(value))


def _data_url(rgb: np.ndarray, max_side: int = _MAX_SIDE) -> str:
    data = cv2.imencode(".jpg", shrink(rgb, max_side)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return "data:image/jpeg;base64," + base64.b64encode(data).decode()


def _figure(method: Method, result: Result, caption: str) -> str:
    rainy = read_rgb(result.path)
    return (
        f'<figure><div class="slider"><img alt="input" src="{_data_url(rainy)}">'
        f'<img alt="output" class="after" src="{_data_url(method.output(result.path, rainy))}">'
        '<input type="range" min="0" max="100" value="50" aria-label="Input on the left, output on the right">'
        f"</div><figcaption>{_text(caption)}</figcaption></figure>"
    )


def _cases(method: Method, results: Sequence[Result]) -> str:
    scored = results[0].scores[method.name]
    metric = next(
        (name for name in ("psnr_y", "streaks_removed", "removed", "brisque", *scored) if name in scored), None
    )
    if metric is None:
        return ""
    changes = differences(results, method.name, metric)
    ranked = sorted(changes, key=changes.__getitem__, reverse=metric not in LOWER_IS_BETTER)
    best = ranked[: min(CASES, (len(ranked) + 1) // 2)]
    figures = [
        _figure(method, results[i], f"{label}: {results[i].name}, {number(changes[i], metric, '+')} in {metric}")
        for label, chosen in (("Best", best), ("Worst", ranked[len(best) :][::-1][:CASES]))
        for i in chosen
    ]
    return f'<h3>{_text(method.name)}: best and worst cases</h3><div class="cases">{"".join(figures)}</div>'


def as_html(table: Table) -> str:
    """The table under its title, with its notes."""
    header, *body = table.set_with(_text, "<strong>%s</strong>", "<u>%s</u>")
    groups = "".join(f'<th colspan="{count}">{_text(title)}</th>' for title, count in table.spans())
    rows = [
        groups,
        "".join(f"<th>{cell}</th>" for cell in header),
        *("".join(f"<td>{cell}</td>" for cell in row) for row in body),
    ]
    content = "".join(f"<tr>{row}</tr>" for row in rows if row)
    notes = "".join(f'<p class="note">{_text(note)}</p>' for note in table.notes)
    return f'<h2>{_text(table.title)}</h2><div class="table"><table>{content}</table></div>{notes}'


def section(tables: Sequence[Table], methods: Sequence[Method], results: Sequence[Result]) -> str:
    """One set's tables, and each method's best and worst pictures."""
    cases = (_cases(method, results) for method in methods if results and method.name in results[0].scores)
    return "".join([*map(as_html, tables), *cases])


def figure_section(png: bytes) -> str:
    """The figure, as a preview."""
    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)
    return f'<h2>Side by side</h2><img class="sheet" alt="A column for each method" src="{_data_url(pixels, 2400)}">'


def page(sections: Sequence[str], protocol: str) -> str:
    """The whole HTML document."""
    template = Path(__file__).with_name("page.html").read_text()
    return template.replace("<!-- report -->", "\n".join([*sections, f"<p>{_text(protocol)}</p>"]))
