"""A whole evaluation, and the files that it writes."""

import csv
import io
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prrn_jax.errors import UserError
from prrn_jax.evaluate import page, tables
from prrn_jax.evaluate.methods import Method
from prrn_jax.evaluate.runner import INPUT, Result, Runner, control_name
from prrn_jax.evaluate.scorer import Scorer
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.evaluate.summary import summarise
from prrn_jax.media.files import printable
from prrn_jax.media.writing import holds_json_with, locked, refuse_existing, write_file

FORMAT_VERSION = 1
_FILES = ("report.json", "scores.csv", "report.md", "report.tex", "report.html")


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


def _report(
    sets: Sequence[TestSet], methods: Sequence[Method], scorer: Scorer, store: Path, protocol: str
) -> tuple[dict[str, Any], dict[str, str]]:
    """Each set's summary, and the text of each of `_FILES`."""
    runner = Runner(scorer, store)
    results, summaries, set_tables, sections = {}, {}, [], []
    for test_set in sets:
        results[test_set.name], failures = runner.run(test_set, methods)
        summaries[test_set.name] = summarise(test_set, results[test_set.name], failures)
        set_tables.append(tables.set_table(test_set.name, summaries[test_set.name]))
        sections.append(page.section(set_tables[-1], methods, results[test_set.name]))
        print(tables.as_text(set_tables[-1], shutil.get_terminal_size((120, 0)).columns), end="\n\n", flush=True)
    print(protocol)

    files = {
        "report.json": json.dumps(
            {"format_version": FORMAT_VERSION, "protocol": protocol, "sets": summaries}, indent=1
        ),
        "scores.csv": _csv(results, scorer.metrics),
        "report.md": "\n\n".join(["# Deraining report", protocol, *map(tables.as_markdown, set_tables)]) + "\n",
        "report.tex": "\n\n".join(tables.as_latex(table, protocol) for table in set_tables) + "\n",
        "report.html": page.page(sections, protocol),
    }
    return summaries, files


def evaluate(
    sets: Sequence[TestSet],
    methods: Sequence[Method],
    scorer: Scorer,
    output: Path,
    *,
    protocol: str,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score the methods, print each set's table, write the report into `output`, and return the summaries.

    An earlier report there is replaced; other files of the same names only with `overwrite`.
    """
    rows = [INPUT, *(row for method in methods for row in (method.name, control_name(method.name)))]
    if repeated := [row for row in rows if rows.count(row) > 1]:
        raise UserError(f"Two rows would be named {repeated[0]!r}. Give each method once, under a name of its own.")
    overwrite = overwrite or holds_json_with(output / "report.json", "format_version", "protocol", "sets")
    if not overwrite:
        refuse_existing(output / name for name in _FILES)
    with locked(output / ".scores"):
        summaries, files = _report(sets, methods, scorer, output / ".scores", protocol)
        for name in _FILES:
            write_file(output / name, files[name], overwrite=overwrite)
    return summaries
