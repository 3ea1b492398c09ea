"""The report as one HTML page that needs no network."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

import cv2
import numpy as np

from prrn_jax.evaluate.methods import Method
from prrn_jax.evaluate.runner import Result
from prrn_jax.evaluate.summary import differences
from prrn_jax.evaluate.tables import Table, number
from prrn_jax.media.files import printable
from prrn_jax.media.images import read_rgb, shrink

CASES = 2  # best and worst pictures shown for each method and set
_MAX_SIDE = 1024
_LOWER_IS_BETTER = ("brisque", "clipped")


def _text(value: str) -> str:
    return escape(printable(value))


def _data_url(rgb: np.ndarray) -> str:
    data = cv2.imencode(".jpg", shrink(rgb, _MAX_SIDE)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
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
    metric = next((name for name in ("psnr_y", "brisque", *scored) if name in scored), None)
    if metric is None:
        return ""
    changes = differences(results, method.name, metric)
    ranked = sorted(changes, key=changes.__getitem__, reverse=metric not in _LOWER_IS_BETTER)
    best = ranked[: min(CASES, (len(ranked) + 1) // 2)]
    figures = [
        _figure(method, results[i], f"{label}: {results[i].name}, {metric} {number(changes[i], metric, '+')}")
        for label, chosen in (("Best", best), ("Worst", ranked[len(best) :][::-1][:CASES]))
        for i in chosen
    ]
    return f'<h3>{_text(method.name)}: best and worst cases</h3><div class="cases">{"".join(figures)}</div>'


def section(table: Table, methods: Sequence[Method], results: Sequence[Result]) -> str:
    """One set's table, and each method's best and worst pictures."""
    rows = "".join(
        "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in row) + "</tr>"
        for tag, row in zip(["th"] + ["td"] * len(table.rows), table.rows, strict=False)
    )
    notes = "".join(f'<p class="note">{_text(note)}</p>' for note in table.notes)
    cases = "".join(_cases(method, results) for method in methods if results and method.name in results[0].scores)
    return f'<h2>{_text(table.title)}</h2><div class="table"><table>{rows}</table></div>{notes}{cases}'


def page(sections: Sequence[str], protocol: str) -> str:
    """The whole HTML document."""
    template = Path(__file__).with_name("page.html").read_text()
    return template.replace("<!-- report -->", "\n".join([f"<p>{_text(protocol)}</p>", *sections]))
