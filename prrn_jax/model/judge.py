"""The judge: from a whole photo, whether it has streaks or drops, and the streaks' direction and size."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from einops import reduce
from jaxtyping import Array, Float
from numpy.random import Generator, default_rng

from prrn_jax.model.conv import Conv, Features
from prrn_jax.model.filters import fine_detail
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.steering import USUAL_SIZE, Traits
from prrn_jax.model.unet import Encoder, Extent, fold, inside, unfold

CELL = 32  # pixels along one piece of evidence
SKETCH = 4  # values along a cell, of how much the rain brightens it: for training, which they hasten
LOOKS = 4  # where, in a cell's evidence, its description starts
_WIDTH = 64


class Verdict(NamedTuple):
    """Of each picture of a batch."""

    streaks: Float[Array, " b"]  # the logit of there being any
    drops: Float[Array, " b"]
    traits: Traits

    @classmethod
    def of(cls, numbers: Any) -> "Verdict":
        """From the judge's (b, 5) numbers, in JAX or NumPy."""
        return cls(numbers[:, 0], numbers[:, 1], Traits(numbers[:, 2:4], numbers[:, 4] + USUAL_SIZE))


class Judge(Tunable):
    """It gathers evidence in each cell, and decides from its mean, which tiles can add up."""

    grid, halo, stride, floats_per_pixel, takes_extent = CELL, 192, CELL, 40, True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], seed: int) -> "Judge":
        """The network with fresh weights. It has no settings."""
        return cls(rng=default_rng(seed))

    def __init__(self, *, rng: Generator) -> None:
        self.encoder = Encoder(28, (48, 56, 64, 80), (2, 2, 2, 1), stride=4, rng=rng)
        self.describe, self.suspect = Conv(80, _WIDTH, 1, rng=rng), Conv(80, 2, 1, gain=0.1, rng=rng)
        self.sketch = Conv(64, (SKETCH // 2) ** 2, 3, gain=0.0, rng=rng)
        self.weigh, self.decide = Conv(3 * _WIDTH + 2, 96, 1, rng=rng), Conv(96, 5, 1, gain=0.1, rng=rng)

    def __call__(self, images: Float[Array, "b h w 3"], *, extent: Extent = None) -> tuple[Features, Array]:
        """Each cell's evidence, from its logits of streaks and drops to its sketch; and the verdict's numbers."""
        brightness = images.mean(-1, keepdims=True)
        detail = 0.6 * jnp.arcsinh(60 * fine_detail(brightness, inside(images, extent, 1)))  # faint rain shows too
        colours = 3 * reduce(images - 0.5, "b (h 2) (w 2) c -> b h w c", "mean")
        x = jnp.concatenate([fold(detail, 4), fold(colours, 2)], -1).astype(self.kernels.dtype)
        *_, finer, x = (level.astype(jnp.float32) for level in self.encoder(x, extent))
        sketch = fold(unfold(self.sketch(finer, inside(finer, extent, CELL // 2)), SKETCH // 2), SKETCH)
        logits, looks = self.suspect(x), jnp.tanh(0.5 * self.describe(x))
        chances = jax.nn.sigmoid(logits)
        evidence = jnp.concatenate(
            [logits, chances, looks, chances[..., :1] * looks, chances[..., 1:] * looks, sketch], -1
        )
        within = inside(evidence, extent, CELL)
        counted = jnp.ones_like(logits[..., :1]) if within is None else within[None, :, :, None].astype(jnp.float32)
        return evidence, self.conclude((evidence * counted).sum((1, 2)) / counted.sum((1, 2)))

    def conclude(self, mean: Float[Array, "b evidence"]) -> Float[Array, "b 5"]:
        """The verdict's numbers. How the suspect cells look counts however few they are: rain may be in one corner."""
        shares = mean[:, 2:4] + 0.005
        all_cells, streaked, dropped = (mean[:, LOOKS + n * _WIDTH :][:, :_WIDTH] for n in range(3))
        x = jnp.concatenate([jnp.log(shares) + 2, all_cells, streaked / shares[:, :1], dropped / shares[:, 1:]], -1)
        return self.decide(jax.nn.relu(self.weigh(x)))
