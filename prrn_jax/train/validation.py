"""PSNR and SSIM on fixed crops of the held-out photos, and a sheet of them."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.media.pixels import from_float
from prrn_jax.media.sheets import contact_sheet
from prrn_jax.metrics.fidelity import psnr, ssim
from prrn_jax.metrics.scores import PSNR_CAP
from prrn_jax.model.kernels import kernels_for
from prrn_jax.model.network import Network, Params
from prrn_jax.sources.feed import Feed
from prrn_jax.sources.stored import Stored

_ON_SHEET = 12


@jax.jit(static_argnames="network")
def _score(network: Network, params: Params, rainy: jax.Array, target: jax.Array) -> tuple[jax.Array, dict]:
    kernels = replace(kernels_for(jax.default_backend()), winograd=False)  # which compiles sooner
    output = jnp.clip(network(params, rainy, kernels=kernels).images, 0, 1)
    return output, {
        "val_psnr": jnp.minimum(psnr(output, target), PSNR_CAP),
        "val_ssim": ssim(output, target),
        "val_input_psnr": jnp.minimum(psnr(rainy, target), PSNR_CAP),
    }


class Validator:
    """Scores a network's weights, always on the same crops."""

    def __init__(self, feed: Feed, network: Network) -> None:
        self._feed, self._network, self._finish = feed, network, jax.jit(feed.finish)
        # What is made anew varies so widely that it takes more crops for a steady mean.
        self._steps = range(8 if all(isinstance(source, Stored) for source in feed.sources) else 32)

    def __call__(self, params: Params) -> tuple[dict[str, float], np.ndarray]:
        """Mean scores in RGB, and a sheet with rows of inputs, outputs and targets."""
        scores = []
        columns: list[np.ndarray] = []
        for loaded in self._feed.batches(self._steps):
            batch = self._finish(loaded)
            output, score = _score(self._network, params, batch.input, batch.target)
            scores.append(jax.device_get(score))
            if len(columns) < _ON_SHEET:
                columns += list(from_float(np.stack([batch.input, output, batch.target], axis=1)))
        means = {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}
        return means, contact_sheet(list(zip(*columns, strict=True)))
