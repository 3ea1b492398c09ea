"""The cascade on whole pictures, as one pure JAX function."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from prrn_jax.infer import cascade, scales
from prrn_jax.model.judge import CELL, Verdict
from prrn_jax.model.kernels import Kernels
from prrn_jax.model.network import Network, Params
from prrn_jax.weights import JUDGE

_OVERFLOW = 1e3  # times white: clipping would pass off such an output as a black or white picture


def network_output(network: Network, kernels: Kernels, params: Params, images: Any, extent: Any, steering: Any) -> Any:
    """Pictures are clipped, and NaN where they have overflowed. The judge gives its evidence and its verdict."""
    # A GPU's default TF32 would let tiles and the whole picture round differently.
    with jax.default_matmul_precision("highest" if jax.default_backend() != "cpu" else None):
        output = network(params, images, kernels=kernels, extent=extent, steering=steering)
    if network.stride > 1:
        return output
    return jnp.where(jnp.abs(output.images) < _OVERFLOW, jnp.clip(output.images, 0, 1), jnp.nan)


class _Canvas(NamedTuple):
    """Pictures in the corner of a larger array. Their sides may be traced, so that one graph takes any size."""

    pixels: jax.Array
    sides: jax.Array

    def with_margin(self, margin: int) -> jax.Array:
        """All the canvas and this much more, filled out from the pictures' edges."""
        pixels = self.pixels
        for axis in (1, 2):
            places = jax.lax.iota(jnp.int32, pixels.shape[axis] + 2 * margin) - margin
            pixels = jnp.take(pixels, jnp.clip(places, 0, self.sides[axis - 1] - 1), axis=axis)
        return pixels


@dataclass(frozen=True)
class _OnCanvas:
    """The cascade's `Operations`. Every network runs, even where its share is 0."""

    networks: Mapping[str, Network]
    params: Mapping[str, Params]
    kernels: Kernels
    levels: int

    def _output(self, part: str, picture: _Canvas, extent: jax.Array, steering: Any = None) -> Any:
        return network_output(
            self.networks[part], self.kernels, self.params[part], picture.with_margin(0), extent, steering
        )

    def area(self, picture: _Canvas) -> jax.Array:
        return picture.sides[0] * picture.sides[1]

    def halvings(self, picture: _Canvas) -> int:
        return self.levels

    def reduced(self, picture: _Canvas) -> _Canvas:
        return _Canvas(scales.reduced(picture.with_margin(scales.REDUCE_MARGIN)), (picture.sides + 1) // 2)

    def carried_up(self, fine: _Canvas, before: _Canvas, after: _Canvas) -> _Canvas:
        coarse = (picture.with_margin(scales.CARRY_MARGIN) for picture in (before, after))
        return fine._replace(pixels=scales.carried_up(fine.pixels, *coarse))

    def judged(self, picture: _Canvas) -> Verdict:
        return Verdict.of(self._output(JUDGE, picture, jnp.maximum(picture.sides // CELL, 1) * CELL).codes[:, 0])

    def changed(self, picture: _Canvas, part: str, share: Any, steering: Any = None) -> _Canvas:
        grid = self.networks[part].grid
        output = self._output(part, picture, (picture.sides + grid - 1) // grid * grid, steering)
        share = jnp.reshape(share, (-1, 1, 1, 1))
        return picture._replace(pixels=(1 - share) * picture.pixels + share * output)


def canvas_grid(networks: Mapping[str, Network], levels: int) -> int:
    """What a canvas's sides must be multiples of."""
    return math.lcm(*(network.grid for network in networks.values())) << levels


def on_canvas(
    networks: Mapping[str, Network],
    params: Mapping[str, Params],
    kernels: Kernels,
    levels: int,
    canvas: Any,
    sides: Any,
) -> jax.Array:
    """Derain the pictures that fill so many `sides` of a canvas, at this many further scales."""
    return cascade.derained(_Canvas(canvas, sides), _OnCanvas(networks, params, kernels, levels), networks).pixels


def on_pictures(
    networks: Mapping[str, Network], params: Mapping[str, Params], kernels: Kernels, images: Any
) -> jax.Array:
    """Derain a batch of any size."""
    _, height, width, _ = images.shape
    levels = cascade.halvings_for(height, width) if JUDGE in networks else 0
    grid = canvas_grid(networks, levels)
    canvas = jnp.pad(images, ((0, 0), (0, -height % grid), (0, -width % grid), (0, 0)))
    return on_canvas(networks, params, kernels, levels, canvas, jnp.array([height, width]))[:, :height, :width]
