"""Scoring every method on every picture, with each result kept under a digest of all that it depends on."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from prrn_jax import __version__, progress
from prrn_jax.evaluate.methods import Method, brighten_like
from prrn_jax.evaluate.scorer import Scorer, Scores
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.media.files import file_digest, printable
from prrn_jax.media.fingerprints import fingerprint, is_among
from prrn_jax.media.images import UnreadableError, read_rgb
from prrn_jax.media.pairing import require_same_size
from prrn_jax.media.writing import write_file
from prrn_jax.records import digest

log = logging.getLogger(__name__)
INPUT = "input"


def control_name(method: str) -> str:
    """The name of the brighten-only row that goes with a method's."""
    return f"brighten-only ({method})"


@dataclass(frozen=True)
class Result:
    """One picture of a set."""

    path: Path
    name: str
    scores: dict[str, Scores]  # by row: the input, then each method and its control
    seen_by: list[str]  # methods that were trained on this photo


class Runner:
    """Scores sets, and keeps each picture's scores in the folder `store`."""

    def __init__(self, scorer: Scorer, store: Path) -> None:
        self._scorer, self._store = scorer, store
        model = scorer.regressor
        sums = None if model is None else [model.rho, model.gamma, model.vectors.sum(), model.ranges.sum()]
        self._protocol = __version__, scorer.metrics, scorer.psnr_cap, sums

    def _kept(self, identity: object, compute: Callable[[], Any]) -> Any:
        file = self._store / f"{digest(self._protocol, identity)}.json"
        try:
            return json.loads(file.read_text())
        except (FileNotFoundError, ValueError):
            value = compute()
            write_file(file, json.dumps(value), overwrite=True)
            return value

    def _picture(self, test_set: TestSet, index: int, methods: Sequence[Method]) -> Result:
        path, truth = test_set.inputs[index], test_set.references[index] if test_set.references else None
        files = file_digest(path), truth and file_digest(truth)
        read = cache(read_rgb)

        def score(picture: np.ndarray) -> Scores:
            if truth:
                require_same_size(path, picture.shape, truth, read(truth).shape)
            return self._scorer(picture, read(truth) if truth else None)

        def score_input() -> Any:
            return score(read(path)), [fingerprint(read(file)) for file in (path, truth) if file]

        def score_method(method: Method) -> list[Scores]:
            output = method.output(path, read(path))
            return [score(output), score(brighten_like(read(path), output))]

        rows: dict[str, Scores] = {}
        rows[INPUT], prints = self._kept(files, score_input)
        for method in methods:
            both = self._kept((files, method.identity(path)), partial(score_method, method))
            rows[method.name], rows[control_name(method.name)] = both
        seen_by = [method.name for method in methods if any(is_among(value, method.fingerprints) for value in prints)]
        return Result(path, printable(path.relative_to(test_set.root).as_posix()), rows, seen_by)

    def run(self, test_set: TestSet, methods: Sequence[Method]) -> tuple[list[Result], list[str]]:
        """The set's results, and why any picture is left out. It is then left out for every method."""
        results, failures = [], []
        methods = [method for method in methods if method.covers(test_set)]
        with progress.bar(test_set.name, len(test_set.inputs)) as advance:
            for index in range(len(test_set.inputs)):
                try:
                    results.append(self._picture(test_set, index, methods))
                except UnreadableError as error:
                    log.warning("Skipped. %s", error)
                    failures.append(printable(error))
                advance()
        return results, failures
