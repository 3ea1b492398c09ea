"""The video network: for each pixel, how much to take from the frame, the photo model and the aligned neighbours."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.random import Generator, default_rng

from prrn_jax.media.pixels import luminance
from prrn_jax.model.kernels import Tunable, kept
from prrn_jax.model.unet import Extent, UNet, fold, unfold

_NEIGHBOURS = 6
_INPUTS = 2 + 2 + 2 * _NEIGHBOURS
_GREYS = 6  # of the neighbours as given, that are on offer: the nearest two, and the four darkest
_PHOTO_LEAD = 3.0  # the logit with which the photo model's result starts


def _ranked(planes: list[Array]) -> list[Array]:
    """Sorted at each pixel, by comparisons that XLA can fuse."""
    planes = list(planes)
    for sweep in range(len(planes)):
        for n in range(sweep % 2, len(planes) - 1, 2):
            planes[n : n + 2] = jnp.minimum(planes[n], planes[n + 1]), jnp.maximum(planes[n], planes[n + 1])
    return planes


def unstacked(stack: Any) -> list[Any]:
    """The frame, the photo model's result, and each neighbour's derained RGB with its given grey."""
    return [stack[..., :3], stack[..., 3:6], *(stack[..., 6 + 4 * n : 10 + 4 * n] for n in range(_NEIGHBOURS))]


class VideoNet(Tunable):
    """It takes what `video.neighbours.stacked` gives. It blends those pictures, and adds a small correction."""

    grid, halo, floats_per_pixel, takes_extent = 8, 48, 160, True
    frames, channels = 1 + _NEIGHBOURS, 6 + 4 * _NEIGHBOURS

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], seed: int) -> "VideoNet":
        """The network with fresh weights. It has no settings."""
        return cls(rng=default_rng(seed))

    def __init__(self, *, rng: Generator) -> None:
        self.unet = UNet(4 * _INPUTS, 4 * (2 + _NEIGHBOURS + _GREYS), (32, 48, 64), (1, 1, 1), stride=2, rng=rng)

    def __call__(self, stack: Float[Array, "b h w 30"], *, extent: Extent = None) -> Float[Array, "b h w 3"]:
        """The frame without its rain."""
        frame, photo, *neighbours = unstacked(stack)
        level = luminance(frame)
        as_given = [other[..., 3] - level for other in neighbours]
        derained = [luminance(other) - level for other in neighbours]
        differences = jnp.stack([luminance(photo) - level, *as_given[:2], *_ranked(as_given), *derained], -1)
        squeezed = 3 * differences / (0.06 + jnp.abs(differences))  # so that faint rain shows beside a moving edge
        features = kept(jnp.concatenate([2 * level[..., None] - 1, squeezed], -1))
        x = unfold(self.unet(fold(features, 2).astype(self.kernels.dtype), extent), 2).astype(jnp.float32)
        odds = kept(jnp.exp(jnp.clip(x[..., 1:] - _PHOTO_LEAD, -15, 15)))
        offers = [frame, *(other[..., :3] for other in neighbours)]
        change = sum((offer - photo) * odds[..., n : n + 1] for n, offer in enumerate(offers))
        # The photo model makes the same mistakes in every frame, so only those as given have the true background.
        greys = differences[..., 1 : 1 + _GREYS] - differences[..., :1]
        change += (greys * odds[..., len(offers) :]).sum(-1, keepdims=True)
        return photo + change / (1 + odds.sum(-1, keepdims=True)) + 0.01 * x[..., :1]
