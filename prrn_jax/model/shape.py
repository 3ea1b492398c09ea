"""The shape of a PRRN, its presets, and the geometry that follows from it."""

import math
from dataclasses import dataclass
from itertools import pairwise

from prrn_jax.errors import UserError

# (kernel size, convolutions) of MIAM's four branches (paper §3.2).
MIAM_BRANCHES = ((1, 1), (3, 1), (5, 2), (7, 3))


@dataclass(frozen=True)
class ModelShape:
    """Everything that fixes the weights' shapes. Level `n` has 1/2**n of the stem's resolution."""

    unshuffle: int = 1  # side of the pixel blocks that the stem folds into channels
    levels: tuple[int, ...] = (0, 0, 0, 0)  # the level of each basic block
    widths: tuple[int, ...] = (64,)  # channels at each level
    windows: tuple[tuple[int, ...], ...] = ((4, 8, 16),)  # at each level; each is run plain, then shifted
    heads: int = 4
    mlp_ratio: int = 2
    convs: int = 1  # 3x3 convolutions that close a block
    miam: bool = True
    miam_level: int = 0  # MIAM follows the last block of this level
    miam_width: int = 64  # channels of a branch
    residual: bool = False  # add the input to the output
    detail_gain: float = 0.0  # how much the stem amplifies fine detail, where faint rain lies
    steered: bool = False  # each block is told the direction and size of the photo's rain

    def __post_init__(self) -> None:
        count = len(self.widths)
        path = (0, *self.levels, 0)
        if not self.levels or set(path) != set(range(count)) or len(self.windows) != count:
            raise UserError("model.widths and model.windows need one entry for each level in model.levels.")
        if any(abs(a - b) > 1 for a, b in pairwise(path)) or self.levels[0] or self.levels[-1]:
            raise UserError("model.levels must start and end at 0, and move one level at a time.")
        counts = self.unshuffle, self.heads, self.mlp_ratio, self.convs, self.miam_width, *self.widths
        if not all(isinstance(n, int) and n >= 1 for n in counts):
            raise UserError("The model's widths and counts must be whole numbers of at least 1.")
        if any(sizes and width % self.heads for width, sizes in zip(self.widths, self.windows, strict=True)):
            raise UserError(f"model.heads ({self.heads}) must divide model.widths {self.widths}.")
        if any(size < 2 or size % 2 for sizes in self.windows for size in sizes):
            raise UserError(f"model.windows must be even, not {self.windows}.")
        if self.miam_level not in self.levels:
            raise UserError(f"model.miam_level must be one of model.levels {self.levels}.")

    def stride(self, level: int) -> int:
        """Pixels along one feature of `level`."""
        return self.unshuffle << level

    @property
    def miam_block(self) -> int:
        """Index of the block that MIAM follows."""
        return max(index for index, level in enumerate(self.levels) if level == self.miam_level)

    @property
    def fewest_parameters(self) -> int:
        """A lower bound that grows with every setting, for judging a shape without building it."""
        count = 27 * self.unshuffle**2 * self.widths[0] + (self.miam_width**2 if self.miam else 0)
        for level in self.levels:
            area = self.widths[level] ** 2
            count += 9 * self.convs * area + sum(self.mlp_ratio * area + self.heads * n**2 for n in self.windows[level])
        return count

    @property
    def floats_per_pixel(self) -> float:
        """Roughly what a forward pass holds at its peak."""
        return sum(
            (6 * width + 2 * self.heads * max(windows, default=0) ** 2) / self.stride(level) ** 2
            for level, (width, windows) in enumerate(zip(self.widths, self.windows, strict=True))
        )

    @property
    def grid(self) -> int:
        """Pixels after which every window and level repeats. Images are padded to a multiple of it."""
        return math.lcm(*(self.stride(n) * size for n, sizes in enumerate(self.windows) for size in (1, *sizes)))

    @property
    def halo(self) -> int:
        """Pixels of context, a multiple of `grid`, that make a tile on the grid match the whole image."""

        def up_to(reach: int, step: int, offset: int = 0) -> int:
            return math.ceil((reach - offset) / step) * step + offset

        reach = 2 * self.unshuffle  # the head; the walk goes from the output back to the input
        for index, level in reversed(list(enumerate(self.levels))):
            stride = self.stride(level)
            reach = up_to(reach, stride)
            if self.miam and index == self.miam_block:
                reach += stride * max(size // 2 * count for size, count in MIAM_BRANCHES)
            reach += stride * self.convs
            for size in reversed(self.windows[level]):
                reach = up_to(up_to(reach, size * stride, size * stride // 2), size * stride)
        return up_to(reach + self.unshuffle + (2 if self.detail_gain else 0), self.grid)


PAPER = ModelShape()
TINY = ModelShape(levels=(0, 0), widths=(16,), windows=((4,),), heads=2, miam_width=4)
SMALL = ModelShape(
    unshuffle=2,
    levels=(0, 1, 1, 2, 2, 1, 1, 0),
    widths=(48, 64, 96),
    windows=((), (), (4,)),
    heads=3,
    convs=2,
    miam_level=1,
    miam_width=8,
    residual=True,
    detail_gain=4.0,
)
