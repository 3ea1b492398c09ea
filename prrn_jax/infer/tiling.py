"""Cutting a picture into tiles that give the same result as the whole, in a few compiled sizes."""

import itertools
import math
from typing import NamedTuple

from prrn_jax.model.shape import ModelShape

_SIDES = (256, 512, 768, 1280)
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
    return -(-value // step) * step


def tile_sides(shape: ModelShape) -> list[int]:
    """The sides that tiles may have: as large as memory allows, and always more than two halos."""
    floats = sum(
        (6 * width + 2 * shape.heads * max(windows, default=0) ** 2) / shape.stride(level) ** 2
        for level, (width, windows) in enumerate(zip(shape.widths, shape.windows, strict=True))
    )
    largest = max(math.isqrt(int(_TILE_BYTES / (4 * floats))), 3 * shape.halo)
    sides = [side for side in _SIDES if side < largest] + [min(largest, max(_SIDES[-1], 3 * shape.halo))]
    return sorted({round_up(side, shape.grid) for side in sides})


def spans(length: int, shape: ModelShape, sides: list[int]) -> list[Span]:
    """Tiles that start on the window grid and cover `length` pixels, with a halo wherever they meet."""
    padded, start, done, tiles = round_up(length, shape.grid), 0, 0, []
    while done < length:
        size = next((side for side in sides if start + side >= padded), sides[-1])
        end = length if start + size >= padded else start + size - shape.halo
        tiles.append(Span(start, size, min(size, padded - start), slice(done, end)))
        start, done = end - shape.halo, end
    return tiles


def tiles(size: tuple[int, ...], shape: ModelShape, sides: list[int], *, workers: int = 1) -> list[tuple[Span, ...]]:
    """The rows and columns of a picture's tiles. Long sides are halved if `workers` would be idle."""
    axes = [spans(length, shape, sides) for length in size]
    for axis in sorted((0, 1), key=lambda axis: -size[axis]):
        side = axes[axis][0].size
        half = round_up(side // 2, shape.grid) + shape.halo
        if len(axes[0]) * len(axes[1]) < workers and len(axes[axis]) == 1 and side > 512 and half < 0.75 * side:
            axes[axis] = spans(size[axis], shape, [half])
    return list(itertools.product(*axes))
