"""A whole evaluation, and the files that it writes."""

import csv
import io
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from prrn_jax.errors import UserError
from prrn_jax.evaluate import page, tables
from prrn_jax.evaluate.figure import Chosen, figure_files
from prrn_jax.evaluate.methods import Method
from prrn_jax.evaluate.overview import cost_table, overviews
from prrn_jax.evaluate.published import Quoted
from prrn_jax.evaluate.runner import INPUT, Result, Runner, control_name
from prrn_jax.evaluate.scorer import Scorer
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.evaluate.summary import summarise
from prrn_jax.media.files import printable, spread_over
from prrn_jax.media.writing import holds_json_with, locked, refuse_existing, write_file

FORMAT_VERSION = 1
_FIGURES = ("report-figure.png", "report-figure.pdf")
_WITH_PICTURES = ("report.html", *_FIGURES)
_FILES = ("report.json", "scores.csv", "report.md", "report.tex", *_WITH_PICTURES)
_SHOWN, _TIMED = 3, 4  # pictures


def _spreadsheet_text(text: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + printable(text)


def _csv(results: dict[str, list[Result]], metrics: Sequence[str]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["set", "image", "method", *metrics, "trained_on"])
    for name, pictures in results.items():
        for picture in pictures:
            for row, scores in picture.scores.items():
                names = map(_spreadsheet_text, (name, picture.name, row))
                writer.writerow([*names, *(scores.get(metric) for metric in metrics), int(row in picture.seen_by)])
    return buffer.getvalue()


class Extras(NamedTuple):
    """What the user adds to a report."""

    quoted: Quoted = {}  # noqa: RUF012
    pictures: Sequence[Chosen] = ()  # for its figure


def _costs(runner: Runner, methods: Sequence[Method], pictures: Sequence[Chosen]) -> dict[str, Any]:
    timed = [chosen.path for chosen in spread_over(pictures, _TIMED)]
    return {method.name: runner.cost(method, timed) for method in methods if method.parameters is not None and timed}


def _report(
    sets: Sequence[TestSet], methods: Sequence[Method], scorer: Scorer, store: Path, protocol: str, extras: Extras
) -> tuple[dict[str, Any], dict[str, str | bytes]]:
    """Each set's summary, and the content of each of `_FILES`."""
    runner, names, width = (
        Runner(scorer, store),
        [method.name for method in methods],
        shutil.get_terminal_size((120, 0)).columns,
    )
    results, summaries, details, sections = {}, {}, [], []
    for test_set in sets:
        results[test_set.name], failures = runner.run(test_set, methods)
        summary = summaries[test_set.name] = summarise(
            test_set, results[test_set.name], failures, names, scorer.expected
        )
        own = [tables.set_table(test_set.name, summary)]
        own += [tables.between_table(test_set.name, summary)] if summary["between"] else []
        details += own
        sections.append(page.section(own, methods, results[test_set.name]))
        print(*(tables.as_text(table, width) for table in own), sep="\n\n", end="\n\n", flush=True)

    pictures = [Chosen(test_set, result.path) for test_set in sets for result in results[test_set.name]]
    costs, opening = _costs(runner, methods, pictures), overviews(summaries, names, extras.quoted)
    opening += [cost_table(costs)] if costs else []
    print(*(tables.as_text(table, width) for table in opening), protocol, sep="\n\n")
    common = [one for one in pictures if all(method.covers(one.test_set) for method in methods)]
    shown = extras.pictures or spread_over(common or pictures, _SHOWN)
    figure = figure_files(shown, methods) if shown else ()

    content = {
        "format_version": FORMAT_VERSION,
        "protocol": protocol,
        "sets": summaries,
        "costs": costs,
        "quoted": extras.quoted,
    }
    html = [*map(page.as_html, opening), *map(page.figure_section, figure[:1]), *sections]
    files: dict[str, str | bytes] = {
        "report.json": json.dumps(content, indent=1),
        "scores.csv": _csv(results, scorer.metrics),
        "report.md": "\n\n".join(["# Deraining report", *map(tables.as_markdown, opening + details), protocol]) + "\n",
        "report.tex": "\n\n".join(
            [*map(tables.as_latex, opening), *(tables.as_latex(table, protocol) for table in details)]
        )
        + "\n",
        "report.html": page.page(html, protocol),
    }
    return summaries, files | dict(zip(_FIGURES, figure, strict=False))


def evaluate(
    sets: Sequence[TestSet],
    methods: Sequence[Method],
    scorer: Scorer,
    output: Path,
    *,
    protocol: str,
    extras: Extras = Extras(),  # noqa: B008
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score the methods, print each set's table, write the report into `output`, and return the summaries.

    An earlier report there is replaced; other files of the same names only with `overwrite`.
    """
    if not sets:
        raise UserError("There is no set to evaluate on. Give the benchmarks' folder, or --set NAME=DIR.")
    rows = [INPUT, *(row for method in methods for row in (method.name, control_name(method.name)))]
    if repeated := [row for row in rows if rows.count(row) > 1]:
        raise UserError(f"Two rows would be named {repeated[0]!r}. Give each method once, under a name of its own.")
    overwrite = overwrite or holds_json_with(output / "report.json", "format_version", "protocol", "sets")
    if not overwrite:
        refuse_existing(output / name for name in _FILES)
    with locked(output / ".scores"):
        summaries, files = _report(sets, methods, scorer, output / ".scores", protocol, extras)
        shown = [path for test_set in sets for path in test_set.inputs if path.exists()]
        for name, content in files.items():
            write_file(output / name, content, overwrite=overwrite, like=shown if name in _WITH_PICTURES else ())
    return summaries
