"""An objective's scores on fixed crops of the held-out photos, and a sheet of them."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np

from prrn_jax.media.pixels import from_float
from prrn_jax.media.sheets import contact_sheet
from prrn_jax.model.kernels import kernels_for
from prrn_jax.model.network import Network, Params
from prrn_jax.sources.feed import Batch, Feed
from prrn_jax.sources.stored import Stored
from prrn_jax.train.objectives import Metrics, Objective

_ON_SHEET = 12


@jax.jit(static_argnums=(0, 1))
def _score(network: Network, objective: Objective, params: Params, batch: Batch) -> tuple[jax.Array, Metrics]:
    kernels = replace(kernels_for(jax.default_backend()), winograd=False)  # which compiles sooner
    return objective.validation(partial(network, params, kernels=kernels), batch)


class Validator:
    """Scores a network's weights, always on the same crops."""

    def __init__(self, feed: Feed, network: Network, objective: Objective) -> None:
        self._feed, self._network, self._objective, self._finish = feed, network, objective, jax.jit(feed.finish)
        # What is made anew varies so widely that it takes more crops for a steady mean.
        self._steps = range(8 if all(isinstance(source, Stored) for source in feed.sources) else 32)

    def __call__(self, params: Params) -> tuple[dict[str, float], np.ndarray]:
        """Mean scores, and a sheet with rows of inputs, outputs and targets."""
        scores = []
        columns: list[np.ndarray] = []
        for loaded in self._feed.batches(self._steps):
            batch = self._finish(loaded)
            output, score = _score(self._network, self._objective, params, batch)
            scores.append(jax.device_get(score))
            if len(columns) < _ON_SHEET:
                columns += list(from_float(np.stack([batch.input[..., :3], output, batch.target], axis=1)))
        means = {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
        return means, contact_sheet(list(zip(*columns, strict=True)))
