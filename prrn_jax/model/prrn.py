"""The patterns-aware rain removal network (paper §3)."""

from itertools import pairwise
from typing import Any

import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jaxtyping import Array, Float, Int
from numpy.random import Generator

from prrn_jax.model.blocks import MIAM, BasicBlock, Codes
from prrn_jax.model.conv import Conv, Features, Inside
from prrn_jax.model.kernels import kept
from prrn_jax.model.shape import ModelShape

Images = Float[Array, "b h w 3"]
RESIDUAL_SCALE = 0.25  # rain is a small change, and the features are of size 1


def _fold(x: Features, side: int) -> Features:
    return rearrange(x, "b (h i) (w j) c -> b h w (i j c)", i=side, j=side)


def _unfold(x: Features, side: int) -> Features:
    return rearrange(x, "b h w (i j c) -> b (h i) (w j) c", i=side, j=side)


def _detail(images: Images, inside: Inside) -> Images:
    """Each pixel less the mean of the picture in the 5x5 square around it."""

    def box(x: Array) -> Array:
        x = jnp.pad(x, ((0, 0), (2, 2), (2, 2), (0, 0)))
        x = kept(sum((x[:, i : i + images.shape[1]] for i in range(5)), jnp.zeros(())))
        return sum((x[:, :, j : j + images.shape[2]] for j in range(5)), jnp.zeros(()))

    weight = (jnp.ones(images.shape[1:3]) if inside is None else inside.astype(jnp.float32))[None, ..., None]
    return images - box(images * weight) / jnp.maximum(box(weight), 1)


class PRRN(nnx.Module):
    """Shallow convolution, basic blocks, MIAM and the reconstruction head."""

    def __init__(self, shape: ModelShape, *, rng: Generator) -> None:
        self.shape = shape
        width, folded = shape.widths[0], 3 * shape.unshuffle**2
        self.shallow = Conv(folded, width, 3, rng=rng)
        self.blocks = nnx.List(BasicBlock(shape, level, rng=rng) for level in shape.levels)
        self.moves = nnx.List(
            Conv(
                shape.widths[old] * (4 if new > old else 1),
                shape.widths[new] * (1 if new > old else 4),
                1,
                gain=1.0 if new > old else 0.3,
                rng=rng,
            )
            for old, new in pairwise(shape.levels)
            if new != old
        )
        self.miam = MIAM(shape.widths[shape.miam_level], shape.miam_width, rng=rng) if shape.miam else None
        self.refine = Conv(width, width, 3, gain=0.5, rng=rng)
        self.output = Conv(width, folded, 3, gain=0.0 if shape.residual else 0.3, rng=rng)

    def __call__(
        self,
        images: Images,
        *,
        extent: Int[Array, "2"] | None = None,
        dtype: Any = jnp.float32,
        remat: bool = False,
    ) -> tuple[Images, Codes | None]:
        """Derain images of any size. Returns them unclipped, with MIAM's codes.

        With `extent`, only that many rows and columns (multiples of `shape.grid`) are the picture, and they
        come out as if the rest were not there. One compiled shape then serves many sizes.
        """
        shape = self.shape
        _, height, width, _ = images.shape
        images = jnp.pad(images, ((0, 0), (0, -height % shape.grid), (0, -width % shape.grid), (0, 0)), "edge")

        def inside(stride: int) -> Inside:
            if extent is None:
                return None
            rows, columns = (jnp.arange(0, images.shape[axis + 1], stride) < extent[axis] for axis in (0, 1))
            return rows[:, None] & columns

        x = images - 0.5
        if shape.detail_gain:
            x = x + shape.detail_gain * _detail(x, inside(1))
        fine = inside(shape.unshuffle)
        x = shallow = self.shallow(_fold(x, shape.unshuffle).astype(dtype), fine)

        skips: list[Features] = []
        codes, moves = None, iter(self.moves)
        for index, (block, level) in enumerate(zip(self.blocks, shape.levels, strict=True)):
            if level > len(skips):
                skips.append(x)
                x = next(moves)(_fold(x, 2))
            elif level < len(skips):
                x = skips.pop() + _unfold(next(moves)(x), 2)
            x = block(x, inside(shape.stride(level)), remat=remat)
            if self.miam is not None and index == shape.miam_block:
                x, codes = self.miam(x, inside(shape.stride(level)))

        x = self.output(self.refine(x, fine) + shallow, fine)
        x = _unfold(x, shape.unshuffle).astype(jnp.float32)
        return (images + RESIDUAL_SCALE * x if shape.residual else x + 0.5)[:, :height, :width], codes
