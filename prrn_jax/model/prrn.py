"""The patterns-aware rain removal network (paper §3)."""

import dataclasses
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jaxtyping import Array, Float, Int
from numpy.random import Generator, default_rng

from prrn_jax.errors import UserError
from prrn_jax.model.blocks import MIAM, BasicBlock, Codes
from prrn_jax.model.conv import Conv, Features, Inside
from prrn_jax.model.filters import box_sum
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.shape import ModelShape
from prrn_jax.records import from_dict

Images = Float[Array, "b h w 3"]
RESIDUAL_SCALE = 0.25  # rain is a small change, and the features are of size 1
_MAX_WINDOW, _MAX_HALO = 128, 4096  # beyond which no tile would fit in memory


def _fold(x: Features, side: int) -> Features:
    return rearrange(x, "b (h i) (w j) c -> b h w (i j c)", i=side, j=side)


def _unfold(x: Features, side: int) -> Features:
    return rearrange(x, "b h w (i j c) -> b (h i) (w j) c", i=side, j=side)


def _detail(images: Images, inside: Inside) -> Images:
    """Each pixel less the mean of the picture in the 5x5 square around it."""
    weight = (jnp.ones_like(images[0, :, :, 0]) if inside is None else inside.astype(jnp.float32))[None, :, :, None]
    total, count = (box_sum(x, 2, outside="constant") for x in (images * weight, weight))
    return images - total / jnp.maximum(count, 1)


class PRRN(Tunable):
    """Shallow convolution, basic blocks, MIAM and the reconstruction head."""

    setting_names = tuple(field.name for field in dataclasses.fields(ModelShape))
    takes_extent = True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], seed: int) -> "PRRN":
        """A PRRN with fresh weights, from the fields of a `ModelShape`."""
        return cls(from_dict(ModelShape, settings), rng=default_rng(seed))

    @staticmethod
    def check_size(settings: Mapping[str, Any], arrays: int, numbers: int) -> None:
        """Refuse a shape that has more arrays or numbers than these, or that could not run."""
        shape = from_dict(ModelShape, settings)
        layers = sum(shape.convs + 2 * len(shape.windows[level]) for level in shape.levels)
        if layers > arrays or shape.fewest_parameters > numbers:
            raise UserError("It holds weights of another shape, and far fewer.")
        if max(max(sizes, default=0) for sizes in shape.windows) > _MAX_WINDOW or shape.halo > _MAX_HALO:
            raise UserError("With its windows and levels, no tile would fit in memory.")

    def __init__(self, shape: ModelShape, *, rng: Generator) -> None:
        self.shape, self.grid, self.halo, self.floats_per_pixel = shape, shape.grid, shape.halo, shape.floats_per_pixel
        width, folded = shape.widths[0], 3 * shape.unshuffle**2
        self.shallow = Conv(folded, width, 3, rng=rng)
        self.blocks = nnx.List(BasicBlock(shape, level, rng=rng) for level in shape.levels)
        self.resamplers = nnx.List(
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

    def __call__(self, images: Images, *, extent: Int[Array, "2"] | None = None) -> tuple[Images, Codes | None]:
        """Derain images whose sides are multiples of `grid`. Returns them unclipped, with MIAM's codes.

        With `extent`, only that many rows and columns (multiples of `shape.grid`) are the picture, and they
        come out as if the rest were not there. One compiled shape then serves many sizes.
        """
        shape = self.shape

        def inside(stride: int) -> Inside:
            if extent is None:
                return None
            rows, columns = (jnp.arange(0, images.shape[axis + 1], stride) < extent[axis] for axis in (0, 1))
            return rows[:, None] & columns

        x = images - 0.5
        if shape.detail_gain:
            x = x + shape.detail_gain * _detail(x, inside(1))
        fine = inside(shape.unshuffle)
        x = shallow = self.shallow(_fold(x, shape.unshuffle).astype(self.kernels.dtype), fine)

        skips: list[Features] = []
        codes, resamplers = None, iter(self.resamplers)
        for index, (block, level) in enumerate(zip(self.blocks, shape.levels, strict=True)):
            if level > len(skips):
                skips.append(x)
                x = next(resamplers)(_fold(x, 2))
            elif level < len(skips):
                x = skips.pop() + _unfold(next(resamplers)(x), 2)
            x = block(x, inside(shape.stride(level)))
            if self.miam is not None and index == shape.miam_block:
                x, codes = self.miam(x, inside(shape.stride(level)))

        x = self.output(self.refine(x, fine) + shallow, fine)
        x = _unfold(x, shape.unshuffle).astype(jnp.float32)
        return images + RESIDUAL_SCALE * x if shape.residual else x + 0.5, codes
