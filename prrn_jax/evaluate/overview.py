"""The tables that set all methods side by side: the paper's Table 2, its like for other measures, and the costs."""

from collections.abc import Mapping, Sequence
from typing import Any

from prrn_jax.evaluate.published import Quoted
from prrn_jax.evaluate.runner import INPUT
from prrn_jax.evaluate.scorer import LOWER_IS_BETTER, MASKED, METRICS, OF_CLIPS
from prrn_jax.evaluate.tables import Table, number
from prrn_jax.media.layouts import LAYOUTS

Column = tuple[str, str]  # a set and a metric
_PAPERS = ("brisque", "entropy")
_FURTHER = ("niqe", "psnr_y", "ssim_y", *MASKED, *OF_CLIPS)
_HEADINGS = {"brisque": "BRISQUE", "entropy": "Entropy", "niqe": "NIQE", "psnr_y": "PSNR", "ssim_y": "SSIM"}
_MISSING = "-"


def _set_title(name: str, summary: Mapping[str, Any] | None) -> str:
    title = LAYOUTS[name].title if name in LAYOUTS else name
    if summary is None or summary["published_count"] in (None, summary["count"]):
        return title
    return f"{title} ({summary['count']} of {summary['published_count']})"


def _ranks(cells: Sequence[str], metric: str) -> dict[int, int]:
    """Which are the best (1) and the second (2), as they are printed: equal figures share a place."""
    values = {row: float(cell) for row, cell in enumerate(cells) if cell != _MISSING}
    order = sorted(set(values.values()), reverse=metric not in LOWER_IS_BETTER)[:2]
    return {row: order.index(value) + 1 for row, value in values.items() if value in order and len(values) > 1}


def _overview(
    title: str, columns: list[Column], summaries: Mapping[str, Any], methods: Sequence[str], quoted: Quoted
) -> Table:
    def text(value: float | None, metric: str) -> str:
        return _MISSING if value is None else number(value, metric)

    def measured(row: str, name: str, metric: str) -> str:
        return text(summaries.get(name, {}).get("methods", {}).get(row, {}).get(metric, {}).get("mean"), metric)

    rows = [["Method", *(_HEADINGS.get(metric, metric) for _, metric in columns)]]
    rows += [[row, *(measured(row, *column) for column in columns)] for row in (INPUT, *methods)]
    ranks = {
        (row + 2, place): rank
        for place, (_, metric) in enumerate(columns, 1)
        for row, rank in _ranks([cells[place] for cells in rows[2:]], metric).items()
    }
    cited = [
        [f"{method} (quoted)", *(text(sets.get(name, {}).get(metric), metric) for name, metric in columns)]
        for method, sets in quoted.items()
    ]
    cited = [row for row in cited if set(row[1:]) != {_MISSING}]
    lower = [
        _HEADINGS.get(metric, metric) for metric in LOWER_IS_BETTER if any(metric == other for _, other in columns)
    ]
    notes = ["Of the measured methods, the best is bold and the second underlined."]
    notes += [f"Lower is better for {' and '.join(lower)}."] if lower else []
    notes += ["Quoted rows are as published, by other protocols, and are not ranked."] if cited else []
    return Table(
        title, rows + cited, notes, ["", *(_set_title(name, summaries.get(name)) for name, _ in columns)], ranks
    )


def overviews(summaries: Mapping[str, Any], methods: Sequence[str], quoted: Quoted) -> list[Table]:
    """Methods down, and sets across with the five benchmarks first. A set with ground truth is judged by that."""
    cited = {(name, metric) for sets in quoted.values() for name, scores in sets.items() for metric in scores}
    scored = {name: list(summary["methods"].get(INPUT, ())) for name, summary in summaries.items()}
    measured = {
        (name, metric)
        for name, metrics in scored.items()
        for metric in ([m for m in metrics if m in _FURTHER[1:]] or [m for m in metrics if m in (*_PAPERS, "niqe")])
    }
    columns = [
        (name, metric) for name in {**LAYOUTS, **summaries} for metric in METRICS if (name, metric) in cited | measured
    ]
    parts = {
        "Real rain, without ground truth": [column for column in columns if column[1] in _PAPERS],
        "Further measures": [column for column in columns if column[1] not in _PAPERS],
    }
    return [_overview(title, chosen, summaries, methods, quoted) for title, chosen in parts.items() if chosen]


def cost_table(costs: Mapping[str, Mapping[str, float]]) -> Table:
    """Of the methods that were run here."""
    rows = [[name, f"{cost['parameters']:,}", f"{cost['seconds_a_megapixel']:.2f}"] for name, cost in costs.items()]
    note = "Timed on this machine, one picture at a time, on up to four pictures that had been run once before."
    return Table("Cost", [["Method", "Parameters", "Seconds a megapixel"], *rows], [note])
