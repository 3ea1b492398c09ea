"""The mean of several models' weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.weights.parts import Part, Weights


def _structure(part: Part) -> tuple[Any, ...]:
    return part.architecture, part.settings, {name: value.shape for name, value in part.params.items()}


def _mean_part(name: str, models: Sequence[Weights]) -> Part:
    first, parts = models[0].parts[name], [model.parts[name] for model in models]
    for model, part in zip(models, parts, strict=True):
        if _structure(part) != _structure(first):
            raise UserError(
                f"{models[0].origin} and {model.origin} have {name} networks of different shapes. "
                "Average runs that started from the same weights."
            )
    params = {key: np.mean([part.params[key] for part in parts], 0, np.float64).astype("f4") for key in first.params}
    # The first's recipe and target stay where a run that goes on from the mean looks for them.
    history = {"mean_of": [part.trained_on for part in parts]} if len(parts) > 1 else {}
    return replace(first, params=params, trained_on={**first.trained_on, **history})


def average(models: Sequence[Weights]) -> Weights:
    """Each part's mean over the models that have it, with the training photos of all."""
    names = dict.fromkeys(name for model in models for name in model.parts)
    parts = {name: _mean_part(name, [model for model in models if name in model.parts]) for name in names}
    return Weights(parts, tuple(value for model in models for value in model.fingerprints))
