"""Scoring one picture with chosen metrics."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.evaluate.authors_models import RELEASES, load_model
from prrn_jax.metrics import real_rain, scores
from prrn_jax.metrics.brisque import brisque
from prrn_jax.metrics.niqe import niqe

log = logging.getLogger(__name__)
Scores = dict[str, float | None]
MASKED, OF_CLIPS = ("streaks_removed", "elsewhere"), ("removed", "dry_psnr")
METRICS = (*scores.FULL_REFERENCE, *scores.NO_REFERENCE, "niqe", "clipped", *MASKED, *OF_CLIPS)
NEEDS = {
    **dict.fromkeys(scores.FULL_REFERENCE, "ground truth"),
    **dict.fromkeys(MASKED, "masks of the streaks"),
    **dict.fromkeys(OF_CLIPS, "a clip"),
}
LOWER_IS_BETTER = ("brisque", "niqe", "clipped")
# Equal pictures have an infinite PSNR, which JSON can't hold and no mean survives.
EQUAL_PSNR = 100.0


class Known(NamedTuple):
    """What a set has to judge one output by."""

    reference: np.ndarray | None = None
    rainy: Any = None
    mask: np.ndarray | None = None  # of its streaks
    estimate: np.ndarray | None = None  # of a clip's frame without rain; NaN where there is none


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
    """The chosen metrics of one picture at a time. By default those are all, with NIQE if its model can be had."""

    def __init__(self, metrics: Sequence[str] | None = None, *, psnr_cap: float = EQUAL_PSNR) -> None:
        self.metrics, self.psnr_cap, self.models = list(metrics or METRICS), psnr_cap, {}
        self.expected = list(metrics or (name for name in METRICS if name not in (*MASKED, *OF_CLIPS)))
        for name in (name for name in RELEASES if name in self.metrics):
            try:
                self.models[name] = load_model(name)
            except UserError as error:
                if metrics or name != "niqe":
                    raise
                log.warning("NIQE is left out. %s", error)
                self.metrics.remove(name)

    def __call__(self, picture: np.ndarray, known: Known = Known()) -> Scores:  # noqa: B008
        """Score 8-bit RGB by the metrics for which enough is `known`."""
        result: Scores = {}
        if known.mask is not None:
            result |= real_rain.masked_scores(known.rainy, picture, known.mask)
        if known.estimate is not None:
            result |= real_rain.scores_of(real_rain.frame_sums(known.rainy, picture, known.estimate))
        for name in self.metrics:
            if name in self.models:
                result[name] = (brisque if name == "brisque" else niqe)(picture, self.models[name])
            elif name not in NEEDS:
                result[name] = {"entropy": scores.entropy, "clipped": scores.clipped}[name](picture)
            elif name in scores.FULL_REFERENCE and known.reference is not None:
                value = scores.FULL_REFERENCE[name](picture, known.reference)
                result[name] = None if value is None else min(value, self.psnr_cap)
        return {name: result[name] for name in self.metrics if name in result}
