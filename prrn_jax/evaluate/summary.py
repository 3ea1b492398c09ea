"""Means and bootstrap intervals: the data behind every form of the report."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from prrn_jax import __version__
from prrn_jax.evaluate.runner import INPUT, Result
from prrn_jax.evaluate.scorer import NEEDS, mean_of
from prrn_jax.evaluate.sets import TestSet

RESAMPLES = 10_000


def protocol(*, psnr_cap: float, dehaze: float) -> str:
    """The paragraph that says how a report's scores were taken."""
    return (
        f"Protocol (prrn-jax {__version__}, dehaze {dehaze:g}): 8-bit pictures at their own size, nothing cropped or "
        "resized; means over pictures. BRISQUE and NIQE as in their authors' releases (lower is better); entropy of "
        f"rounded grey levels; Y is BT.601 luma on 16-235; each PSNR is capped at {psnr_cap:g} dB; SSIM has an 11x11 "
        "Gaussian window; clipped is the percentage of pixels at 254 or more in all channels. Brighten-only is the "
        "input under one gamma that matches the named method's mean luma. After each mean comes its difference from "
        f"the input, with a 95% bootstrap interval over pictures ({RESAMPLES:,} resamples)."
    )


def bootstrap_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% percentile interval of the mean; None for fewer than two values."""
    if len(values) < 2:
        return None
    rng = np.random.default_rng(0)
    means = [rng.choice(values, (RESAMPLES // 10, len(values))).mean(1) for _ in range(10)]
    low, high = np.percentile(means, (2.5, 97.5))
    return float(low), float(high)


def differences(results: Sequence[Result], row: str, metric: str, other: str = INPUT) -> dict[int, float]:
    """Each picture's score less that of the `other` row, by index, where both exist."""
    pairs = [(result.scores[row][metric], result.scores[other][metric]) for result in results]
    return {index: a - b for index, (a, b) in enumerate(pairs) if a is not None and b is not None}


def _cell(results: Sequence[Result], row: str, metric: str) -> dict[str, Any]:
    values = [result.scores[row][metric] for result in results]
    cell = {"mean": mean_of(values), "unscored": values.count(None)}
    return cell if row == INPUT else cell | _paired(results, row, metric, INPUT)


def _paired(results: Sequence[Result], row: str, metric: str, other: str) -> dict[str, Any]:
    changes = list(differences(results, row, metric, other).values())
    return {"difference": mean_of(changes), "interval": bootstrap_interval(changes)}


def summarise(
    test_set: TestSet,
    results: Sequence[Result],
    failures: Sequence[str],
    methods: Sequence[str],
    expected: Sequence[str],
) -> dict[str, Any]:
    """A set's entry in `report.json`. Of the `expected` metrics, it lists those that the set can't have."""
    rows = results[0].scores if results else {}
    between = [
        {
            "method": row,
            "less": other,
            "metrics": {metric: _paired(results, row, metric, other) for metric in rows[row]},
        }
        for other, row in itertools.combinations((name for name in methods if name in rows), 2)
    ]
    return {
        "count": len(results),
        "published_count": test_set.published,
        "unreadable": list(failures),
        "trained_on": {
            row: names for row in rows if (names := [result.name for result in results if row in result.seen_by])
        },
        "methods": {row: {metric: _cell(results, row, metric) for metric in scores} for row, scores in rows.items()},
        "between": between,
        "not_scored": {
            metric: NEEDS.get(metric, "its model") for metric in expected if rows and metric not in rows[INPUT]
        },
    }
