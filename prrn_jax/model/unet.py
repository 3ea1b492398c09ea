"""A light U-Net of plain convolutions, and its halves."""

from collections.abc import Sequence
from itertools import pairwise

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jaxtyping import Array, Int
from numpy.random import Generator

from prrn_jax.model.conv import Conv, Features, Inside

Extent = Int[Array, "2"] | None  # the rows and columns of a canvas that are the picture. None: all


def fold(x: Features, side: int) -> Features:
    """Each square of `side` pixels as the channels of one."""
    return rearrange(x, "b (h i) (w j) c -> b h w (i j c)", i=side, j=side)


def unfold(x: Features, side: int) -> Features:
    """The inverse of `fold`."""
    return rearrange(x, "b h w (i j c) -> b (h i) (w j) c", i=side, j=side)


def inside(x: Features, extent: Extent, stride: int) -> Inside:
    """Which of these features, `stride` pixels apart, belong to the picture."""
    if extent is None:
        return None
    rows, columns = (jax.lax.broadcasted_iota(jnp.int32, x.shape[1:3], axis) * stride for axis in (0, 1))
    return (rows < extent[0]) & (columns < extent[1])


class Residual(nnx.Module):
    """Two 3x3 convolutions, and a skip around them."""

    def __init__(self, width: int, *, rng: Generator) -> None:
        self.first, self.second = Conv(width, width, 3, gain=1.4, rng=rng), Conv(width, width, 3, gain=0.3, rng=rng)

    def __call__(self, x: Features, within: Inside) -> Features:
        """Features of the same shape."""
        return x + self.second(jax.nn.relu(self.first(x, within)), within)


class Encoder(nnx.Module):
    """From features `stride` pixels apart, down through levels that each halve the resolution."""

    def __init__(
        self, inputs: int, widths: Sequence[int], blocks: Sequence[int], *, stride: int, rng: Generator
    ) -> None:
        self.stride = stride
        self.stem = Conv(inputs, widths[0], 3, rng=rng)
        self.down = nnx.List(Conv(4 * fine, coarse, 1, rng=rng) for fine, coarse in pairwise(widths))
        self.levels = nnx.List(
            nnx.List(Residual(width, rng=rng) for _ in range(count))
            for width, count in zip(widths, blocks, strict=True)
        )

    def __call__(self, x: Features, extent: Extent) -> list[Features]:
        """Each level's features, the finest first."""
        found = []
        for level, blocks in enumerate(self.levels):
            x = self.down[level - 1](fold(x, 2)) if level else self.stem(x, inside(x, extent, self.stride))
            for block in blocks:
                x = block(x, inside(x, extent, self.stride << level))
            found.append(x)
        return found


class UNet(nnx.Module):
    """An encoder, and a block at each level on the way back. Its outputs start at 0."""

    def __init__(
        self, inputs: int, outputs: int, widths: Sequence[int], blocks: Sequence[int], *, stride: int, rng: Generator
    ) -> None:
        self.encoder = Encoder(inputs, widths, blocks, stride=stride, rng=rng)
        self.up = nnx.List(Conv(coarse, 4 * fine, 1, gain=0.5, rng=rng) for fine, coarse in pairwise(widths))
        self.blocks = nnx.List(Residual(width, rng=rng) for width in widths[:-1])
        self.output = Conv(widths[0], outputs, 3, gain=0.0, rng=rng)

    def __call__(self, x: Features, extent: Extent) -> Features:
        """Outputs at the inputs' resolution."""
        *skips, x = self.encoder(x, extent)
        for level, skip in reversed(list(enumerate(skips))):
            x = self.blocks[level](
                skip + unfold(self.up[level](x), 2), inside(skip, extent, self.encoder.stride << level)
            )
        return self.output(x, inside(x, extent, self.encoder.stride))
