"""Scoring one picture with chosen metrics."""

from collections.abc import Iterable, Sequence

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.evaluate.brisque_model import load_regressor
from prrn_jax.metrics import scores
from prrn_jax.metrics.brisque import brisque

Scores = dict[str, float | None]
METRICS = (*scores.FULL_REFERENCE, *scores.NO_REFERENCE, "clipped")
# Equal pictures have an infinite PSNR, which JSON can't hold and no mean survives.
EQUAL_PSNR = 100.0


def parse_metrics(text: str) -> list[str]:
    """The names in a list with commas, each once."""
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",") if name.strip()))
    if not names or not set(names) <= set(METRICS):
        raise UserError(f"--metrics can't be {text!r}. Choose from {', '.join(METRICS)}, separated by commas.")
    return names


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of the scores that exist."""
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


class Scorer:
    """The chosen metrics of one picture at a time."""

    def __init__(self, metrics: Sequence[str], *, psnr_cap: float = EQUAL_PSNR) -> None:
        self.metrics, self.psnr_cap = list(metrics), psnr_cap
        self.regressor = load_regressor() if "brisque" in metrics else None

    def __call__(self, picture: np.ndarray, reference: np.ndarray | None = None) -> Scores:
        """Score 8-bit RGB. Without a reference, the metrics that need one are left out."""
        result: Scores = {}
        for name in self.metrics:
            if name == "brisque" and self.regressor is not None:
                result[name] = brisque(picture, self.regressor)
            elif name not in scores.FULL_REFERENCE:
                result[name] = {"entropy": scores.entropy, "clipped": scores.clipped}[name](picture)
            elif reference is not None:
                value = scores.FULL_REFERENCE[name](picture, reference)
                result[name] = None if value is None else min(value, self.psnr_cap)
        return result
