"""The patterns-aware rain removal network (paper §3)."""

import dataclasses
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from numpy.random import Generator, default_rng

from prrn_jax.errors import UserError
from prrn_jax.model.blocks import MIAM, BasicBlock, Codes
from prrn_jax.model.conv import Conv, Features
from prrn_jax.model.filters import fine_detail
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.shape import ModelShape
from prrn_jax.model.steering import STEERING_SIZE, Steering
from prrn_jax.model.unet import Extent, fold, inside, unfold
from prrn_jax.records import from_dict

Images = Float[Array, "b h w 3"]
RESIDUAL_SCALE = 0.25  # rain is a small change, and the features are of size 1
_MAX_WINDOW, _MAX_HALO = 128, 4096  # beyond which no tile would fit in memory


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
        self.takes_steering = shape.steered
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

    def __call__(
        self, images: Images, *, extent: Extent = None, steering: Steering | None = None
    ) -> tuple[Images, Codes | None]:
        """Derain images whose sides are multiples of `grid`. Returns them unclipped, with MIAM's codes.

        With `extent`, only that many rows and columns (multiples of `shape.grid`) are the picture, and they
        come out as if the rest were not there. One compiled shape then serves many sizes.
        """
        shape = self.shape

        steering = jnp.zeros((1, STEERING_SIZE)) if steering is None else steering

        x = images - 0.5
        if shape.detail_gain:
            x = x + shape.detail_gain * fine_detail(x, inside(x, extent, 1))
        x = fold(x, shape.unshuffle).astype(self.kernels.dtype)
        fine = inside(x, extent, shape.unshuffle)
        x = shallow = self.shallow(x, fine)

        skips: list[Features] = []
        codes, resamplers = None, iter(self.resamplers)
        for index, (block, level) in enumerate(zip(self.blocks, shape.levels, strict=True)):
            if level > len(skips):
                skips.append(x)
                x = next(resamplers)(fold(x, 2))
            elif level < len(skips):
                x = skips.pop() + unfold(next(resamplers)(x), 2)
            within = inside(x, extent, shape.stride(level))
            x = block(x, within, steering)
            if self.miam is not None and index == shape.miam_block:
                x, codes = self.miam(x, within)

        x = self.output(self.refine(x, fine) + shallow, fine)
        x = unfold(x, shape.unshuffle).astype(jnp.float32)
        return images + RESIDUAL_SCALE * x if shape.residual else x + 0.5, codes
