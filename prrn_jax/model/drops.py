"""The network that removes drops on a lens or a window."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator, default_rng

from prrn_jax.model.filters import fine_detail
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.unet import Extent, UNet, fold, inside, unfold

_FOLD = 4


class DropNet(Tunable):
    """A drop is wide and mostly out of focus, so this works at a quarter of the resolution and below."""

    grid, halo, floats_per_pixel, takes_extent = 32, 288, 50, True

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], seed: int) -> "DropNet":
        """The network with fresh weights. It has no settings."""
        return cls(rng=default_rng(seed))

    def __init__(self, *, rng: Generator) -> None:
        self.unet = UNet(3 * _FOLD**2, 4 * _FOLD**2, (48, 64, 80, 96), (1, 1, 1, 2), stride=_FOLD, rng=rng)

    def __call__(self, images: Float[Array, "b h w 3"], *, extent: Extent = None) -> Float[Array, "b h w 3"]:
        """Takes away the drops' light, and gives back the contrast that they took from what lies behind them."""
        detail = fine_detail(images, inside(images, extent, 1))
        x = fold(2 * (images - 0.5) + 3 * detail, _FOLD).astype(self.kernels.dtype)
        x = unfold(self.unet(x, extent), _FOLD).astype(jnp.float32)
        return images + 0.1 * x[..., :3] + 0.5 * x[..., 3:] * detail
