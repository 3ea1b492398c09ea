"""Cutting a picture into tiles that give the same result as the whole, in a few compiled sizes."""

import itertools
import math
from typing import NamedTuple

from prrn_jax.model.network import Network

_SIDES = (256, 384, 512, 768, 1024, 1280)
_TILE_BYTES = 800e6


class Span(NamedTuple):
    """A tile along one axis."""

    start: int
    size: int  # the compiled size
    extent: int  # how much of it the padded picture fills
    keep: slice  # the part of the picture that this tile decides

    @property
    def kept(self) -> slice:
        """`keep`, from the tile's corner."""
        return slice(self.keep.start - self.start, self.keep.stop - self.start)


def round_up(value: int, step: int) -> int:
    """The least multiple of `step` that is no less than `value`."""
    return -(-value // step) * step


def _halo(network: Network) -> int:
    return round_up(network.halo or 0, network.grid)


def tile_sides(network: Network) -> list[int]:
    """The sides that tiles may have: as large as memory allows, and always more than two halos."""
    least = 3 * _halo(network)
    largest = max(math.isqrt(int(_TILE_BYTES / (4 * network.floats_per_pixel))), least)
    sides = [side for side in _SIDES if side < largest] + [min(largest, max(_SIDES[-1], least))]
    return sorted({round_up(side, network.grid) for side in sides})


def spans(length: int, network: Network, sides: list[int]) -> list[Span]:
    """Tiles that start on the grid and cover `length` pixels, with a halo wherever they meet; one if it has none."""
    padded, halo = round_up(length, network.grid), _halo(network)
    start, done, found = 0, 0, []
    while done < length:
        size = next((side for side in sides if start + side >= padded), padded if network.halo is None else sides[-1])
        end = length if start + size >= padded else start + size - halo
        extent = min(size, padded - start)
        found.append(Span(start, size if network.takes_extent else extent, extent, slice(done, end)))
        start, done = end - halo, end
    return found


def tiles(size: tuple[int, ...], network: Network, sides: list[int], *, workers: int = 1) -> list[tuple[Span, ...]]:
    """The rows and columns of a picture's tiles. Long sides are halved if `workers` would be idle."""
    axes = [spans(length, network, sides) for length in size]
    for axis in sorted((0, 1), key=lambda axis: -size[axis]):
        side = axes[axis][0].size
        half = round_up(-(-side // 2), network.grid) + _halo(network)
        idle = len(axes[0]) * len(axes[1]) < workers and len(axes[axis]) == 1
        if idle and network.halo is not None and side > 512 and half < 0.75 * side:
            axes[axis] = spans(size[axis], network, [half])
    return list(itertools.product(*axes))
