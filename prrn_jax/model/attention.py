"""Shifted-window self-attention (paper §3.1, after Swin)."""

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax import nnx
from jaxtyping import Array, Float
from numpy.random import Generator

from prrn_jax.model.conv import Conv, Features, Inside
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.softmax_kernels import REGIONS, attend


def relative_bias(table: Float[Array, "heads d d"], window: int) -> Float[Array, "heads n n"]:
    """Spread the table over pairs of positions. As products, since a gather's gradient is a slow scatter."""
    steps = np.arange(window)
    pick = np.eye(2 * window - 1, dtype=np.float32)[steps[:, None] - steps + window - 1]
    bias = jnp.einsum("hyx,acy,bdx->habcd", table, pick, pick, precision="highest")
    return bias.reshape(len(table), window**2, window**2)


class WindowAttention(Tunable):
    """Multi-head attention inside square windows, with a relative position bias."""

    def __init__(self, width: int, *, heads: int, window: int, shifted: bool, rng: Generator) -> None:
        self.heads, self.window, self.shift = heads, window, window // 2 if shifted else 0
        self.qkv = Conv(width, 3 * width, 1, rng=rng)
        self.project = Conv(width, width, 1, gain=0.2, rng=rng)
        self.position = nnx.Param(np.zeros((heads, 2 * window - 1, 2 * window - 1), np.float32))

    def _regions(self, height: int, width: int, inside: Inside) -> Array | None:
        """Labels that keep apart what the cyclic shift brings together, and the picture from its canvas."""
        if not self.shift and inside is None:
            return None
        rows, columns = (jax.lax.broadcasted_iota(jnp.int32, (height, width), axis) for axis in (0, 1))
        region = (rows >= height - self.shift) + 2 * (columns >= width - self.shift)
        if inside is not None:
            region = jnp.where(jnp.roll(inside, (-self.shift, -self.shift), (0, 1)), region, REGIONS - 1)
        return rearrange(region, "(y i) (x j) -> (y x) (i j)", i=self.window, j=self.window)

    def __call__(self, x: Features, inside: Inside = None) -> Features:
        """What each feature gathers from its window. The sides are multiples of the window."""
        _, height, width, _ = x.shape
        sizes = {"i": self.window, "j": self.window, "h": self.heads}
        x = self.qkv(jnp.roll(x, (-self.shift, -self.shift), (1, 2)))
        qkv = rearrange(x, "b (y i) (x j) (s h d) -> b (y x) s h (i j) d", s=3, **sizes)
        bias = relative_bias(self.position[...], self.window)
        x = attend(qkv, bias, self._regions(height, width, inside), self.kernels)
        x = rearrange(x, "b (y x) h (i j) d -> b (y i) (x j) (h d)", y=height // self.window, **sizes)
        return jnp.roll(self.project(x), (self.shift, self.shift), (1, 2))
