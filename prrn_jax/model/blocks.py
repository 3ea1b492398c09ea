"""The basic block (paper §3.1) and MIAM (§3.2)."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from numpy.random import Generator

from prrn_jax.model.attention import WindowAttention
from prrn_jax.model.conv import Conv, Features, Inside
from prrn_jax.model.kernels import Tunable, kept
from prrn_jax.model.shape import MIAM_BRANCHES, ModelShape
from prrn_jax.model.steering import STEERING_SIZE, Steering

Codes = Float[Array, "b branches c"]
_EPSILON = 1e-5


def _in_series(convs: Iterable[Conv], x: Features, inside: Inside) -> Features:
    for index, conv in enumerate(convs):
        x = conv(jax.nn.relu(x) if index else x, inside)
    return x


def _standardised(x: Features) -> tuple[Features, tuple[Features, Array]]:
    x = kept(x)
    mean, mean_square = kept(x.mean(-1, keepdims=True)), kept((x * x).mean(-1, keepdims=True))
    scale = kept(jax.lax.rsqrt(jnp.maximum(mean_square - mean**2, 0) + _EPSILON))
    result = kept((x - mean) * scale)
    return result, (result, scale)


def _standardised_gradient(saved: tuple[Features, Array], cotangent: Features) -> tuple[Features]:
    (result, scale), cotangent = saved, kept(cotangent)
    mean, along = kept(cotangent.mean(-1, keepdims=True)), kept((cotangent * result).mean(-1, keepdims=True))
    return (scale * (cotangent - mean - result * along),)


# `jax.nn.standardize` in separate passes: XLA's CPU compiler fuses it with the products around it into slower code.
_standardise_in_passes = jax.custom_vjp(lambda x: _standardised(x)[0])
_standardise_in_passes.defvjp(_standardised, _standardised_gradient)


class SwinLayer(Tunable):
    """Pre-norm window attention and an MLP, each with a skip."""

    def __init__(self, width: int, shape: ModelShape, *, window: int, shifted: bool, rng: Generator) -> None:
        self.attention = WindowAttention(width, heads=shape.heads, window=window, shifted=shifted, rng=rng)
        self.expand = Conv(width, shape.mlp_ratio * width, 1, rng=rng)
        self.contract = Conv(shape.mlp_ratio * width, width, 1, gain=0.2, rng=rng)

    def _normalise(self, x: Features) -> Features:
        """Layer normalisation in float32. The linear layer that always follows it supplies scale and bias."""
        if self.kernels.attention == "in pieces":
            return _standardise_in_passes(x.astype(jnp.float32)).astype(x.dtype)
        return jax.nn.standardize(x.astype(jnp.float32), epsilon=_EPSILON).astype(x.dtype)

    def __call__(self, x: Features, inside: Inside) -> Features:
        """Features of the same shape."""
        x = x + self.attention(self._normalise(x), inside)
        return x + self.contract(jax.nn.gelu(self.expand(self._normalise(x))))


class BasicBlock(Tunable):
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
        self.steer = Conv(STEERING_SIZE, 2 * width, 1, gain=0.0, rng=rng) if shape.steered else None

    def __call__(self, x: Features, inside: Inside, steering: Steering) -> Features:
        """Features of the same shape."""
        y, apply = x, nnx.remat(SwinLayer.__call__) if self.kernels.remat else SwinLayer.__call__
        for layer in self.layers:
            y = apply(layer, y, inside)
        first, *others = self.convs
        y = first(y, inside)
        if self.steer is not None:
            gain, offset = jnp.split(self.steer(steering[:, None, None].astype(y.dtype)), 2, axis=-1)
            y = y * (1 + gain) + offset
        return x + (_in_series(others, jax.nn.relu(y), inside) if others else y)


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
