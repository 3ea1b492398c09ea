"""The basic block (paper §3.1) and MIAM (§3.2)."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from numpy.random import Generator

from prrn_jax.model.attention import WindowAttention
from prrn_jax.model.conv import Conv, Features, Inside
from prrn_jax.model.shape import MIAM_BRANCHES, ModelShape

Codes = Float[Array, "b branches c"]


def _in_series(convs: Iterable[Conv], x: Features, inside: Inside) -> Features:
    for index, conv in enumerate(convs):
        x = conv(jax.nn.relu(x) if index else x, inside)
    return x


def _normalise(x: Features) -> Features:
    """Layer normalisation in float32. The linear layer that always follows it supplies scale and bias."""
    return jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5).astype(x.dtype)


class SwinLayer(nnx.Module):
    """Pre-norm window attention and an MLP, each with a skip."""

    def __init__(self, width: int, shape: ModelShape, *, window: int, shifted: bool, rng: Generator) -> None:
        self.attention = WindowAttention(width, heads=shape.heads, window=window, shifted=shifted, rng=rng)
        self.expand = Conv(width, shape.mlp_ratio * width, 1, rng=rng)
        self.contract = Conv(shape.mlp_ratio * width, width, 1, gain=0.2, rng=rng)

    def __call__(self, x: Features, inside: Inside, fused: bool) -> Features:
        x = x + self.attention(_normalise(x), inside, fused=fused)
        return x + self.contract(jax.nn.gelu(self.expand(_normalise(x))))


class BasicBlock(nnx.Module):
    """Swin layers over several window sizes, then 3x3 convolution, and a skip around both."""

    def __init__(self, shape: ModelShape, level: int, *, rng: Generator) -> None:
        width = shape.widths[level]
        self.layers = nnx.List(
            SwinLayer(width, shape, window=window, shifted=shifted, rng=rng)
            for window in shape.windows[level]
            for shifted in (False, True)
        )
        gains = [1.4] * (shape.convs - 1) + [0.3]
        self.convs = nnx.List(Conv(width, width, 3, gain=gain, rng=rng) for gain in gains)

    def __call__(self, x: Features, inside: Inside, *, remat: bool = False, fused: bool = False) -> Features:
        y, apply = x, nnx.remat(SwinLayer.__call__, static_argnums=3) if remat else SwinLayer.__call__
        for layer in self.layers:
            y = apply(layer, y, inside, fused)
        return x + _in_series(self.convs, y, inside)


class MIAM(nnx.Module):
    """The multi-representation inter-domain alignment module: four parallel stacks of convolutions."""

    def __init__(self, width: int, branch_width: int, *, rng: Generator) -> None:
        self.squeeze = Conv(width, branch_width, 1, rng=rng) if branch_width != width else None
        self.branches = nnx.List(
            nnx.List(Conv(branch_width, branch_width, size, rng=rng) for _ in range(count))
            for size, count in MIAM_BRANCHES
        )
        self.fuse = Conv(len(MIAM_BRANCHES) * branch_width, width, 1, gain=0.5, rng=rng)

    def __call__(self, x: Features, inside: Inside) -> tuple[Features, Codes]:
        """The fused features, and each branch's average-pooled code."""
        squeezed = x if self.squeeze is None else self.squeeze(x)
        branches = [_in_series(convs, squeezed, inside) for convs in self.branches]
        codes = jnp.stack([branch.mean((1, 2), dtype=jnp.float32) for branch in branches], axis=1)
        fused = self.fuse(jnp.concatenate(branches, axis=-1))
        # Narrow branches can't carry all the features, so they get a skip.
        return fused if self.squeeze is None else x + fused, codes
