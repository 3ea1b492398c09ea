"""Scoring every method on every picture, with each result kept under a digest of all that it depends on."""

import json
import logging
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from prrn_jax import __version__, progress
from prrn_jax.evaluate.methods import Method, brighten_like
from prrn_jax.evaluate.scorer import Known, Scorer, Scores
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.media.files import file_digest, printable
from prrn_jax.media.fingerprints import fingerprint, is_among
from prrn_jax.media.images import UnreadableError, read_rgb
from prrn_jax.media.pairing import require_same_size
from prrn_jax.media.writing import write_file
from prrn_jax.metrics.real_rain import REACH, rain_free_estimate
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
        sums = [[float(np.sum(value)) for value in vars(model).values()] for model in scorer.models.values()]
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
        mask = test_set.masks[index] if test_set.masks else None
        near = test_set.inputs[max(index - REACH, 0) : index + REACH + 1] if test_set.is_clip else []
        files = [file and file_digest(file) for file in (path, truth, mask, *near)]
        read = cache(read_rgb)

        @cache
        def known() -> Known:
            for other in filter(None, (truth, mask, *near)):
                require_same_size(path, read(path).shape, other, read(other).shape)
            estimate = np.full(read(path).shape[:2], np.nan, np.float32) if near else None
            if len(near) > 2 * REACH:
                estimate = rain_free_estimate(list(map(read, near)), REACH)
            streaks = read(mask).max(-1) > read(mask).max() // 2 if mask else None
            return Known(read(truth) if truth else None, read(path), streaks, estimate)

        def score(picture: np.ndarray) -> Scores:
            return self._scorer(picture, known())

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

    def cost(self, method: Method, paths: Sequence[Path]) -> dict[str, float]:
        """Its parameters, and its pace on these pictures once it has been compiled for them."""

        def seconds_a_megapixel() -> float:
            seconds = pixels = 0.0
            for path in paths:
                method.output(Path(), rainy := read_rgb(path))  # by no path, so that it is no frame of a clip
                began = time.perf_counter()
                method.output(Path(), rainy)
                seconds, pixels = seconds + time.perf_counter() - began, pixels + rainy[..., 0].size
            return 1e6 * seconds / pixels

        identity = "pace", platform.node(), method.identity(Path()), list(map(file_digest, paths))
        return {"parameters": method.parameters or 0, "seconds_a_megapixel": self._kept(identity, seconds_a_megapixel)}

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
