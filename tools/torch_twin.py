"""PRRN in PyTorch, as a PyTorch user would write it, and PReNet's layers: the benchmark's yardsticks."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from prrn_jax.model.network import Params
from prrn_jax.model.prrn import RESIDUAL_SCALE
from prrn_jax.model.shape import MIAM_BRANCHES, ModelShape


def conv(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    """A convolution that keeps the size."""
    return nn.Conv2d(inputs, outputs, size, padding=size // 2)


def in_series(convs: Iterable[nn.Module], x: Tensor) -> Tensor:
    """Layers with a ReLU between."""
    for index, layer in enumerate(convs):
        x = layer(x.relu() if index else x)
    return x


def fold(x: Tensor, side: int) -> Tensor:
    """Square blocks of pixels as channels."""
    b, c, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h // side, side, w // side, side, c).transpose(2, 3)
    return cells.flatten(3).permute(0, 3, 1, 2)


def unfold(x: Tensor, side: int) -> Tensor:
    """The inverse of `fold`."""
    b, _, h, w = x.shape
    cells = x.permute(0, 2, 3, 1).reshape(b, h, w, side, side, -1).transpose(2, 3)
    return cells.reshape(b, h * side, w * side, -1).permute(0, 3, 1, 2)


class Attention(nn.Module):
    """`WindowAttention`."""

    def __init__(self, width: int, heads: int, window: int, shift: int) -> None:
        super().__init__()
        self.heads, self.window, self.shift = heads, window, shift
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.position = nn.Parameter(torch.zeros(heads, 2 * window - 1, 2 * window - 1))
        y, x = torch.cartesian_prod(torch.arange(window), torch.arange(window)).T
        offsets = (y[:, None] - y + window - 1) * (2 * window - 1) + x[:, None] - x + window - 1
        self.register_buffer("offsets", offsets, persistent=False)

    def partition(self, x: Tensor) -> Tensor:
        """The shifted windows of (b, h, w, c) features."""
        b, h, _, c = x.shape
        x = x.roll((-self.shift, -self.shift), (1, 2)) if self.shift else x
        return (
            x.view(b, h // self.window, self.window, -1, self.window, c)
            .transpose(2, 3)
            .reshape(b, -1, self.window**2, c)
        )

    def forward(self, x: Tensor) -> Tensor:
        """On (b, h, w, c) features."""
        b, h, w, c = x.shape
        size = self.window**2
        query, key, value = (
            self.qkv(self.partition(x)).view(-1, size, 3, self.heads, c // self.heads).permute(2, 0, 3, 1, 4)
        )
        mask = self.position.flatten(1)[:, self.offsets][None]
        if self.shift:
            rows, columns = (torch.arange(side, device=x.device) < self.shift for side in (h, w))
            region = self.partition((rows[:, None] + 2 * columns)[None, ..., None])[0]
            mask = (mask + torch.where(region == region.mT, 0.0, -1e9)[:, None]).repeat(b, 1, 1, 1)
        y = functional.scaled_dot_product_attention(query, key, value, mask.to(query.dtype))
        y = self.project(y.transpose(1, 2).flatten(2))
        y = y.view(b, h // self.window, -1, self.window, self.window, c).transpose(2, 3).reshape(b, h, w, c)
        return y.roll((self.shift, self.shift), (1, 2)) if self.shift else y


class SwinLayer(nn.Module):
    """Its namesake."""

    def __init__(self, shape: ModelShape, width: int, window: int, shift: int) -> None:
        super().__init__()
        self.attention = Attention(width, shape.heads, window, shift)
        self.expand, self.contract = (
            nn.Linear(width, shape.mlp_ratio * width),
            nn.Linear(shape.mlp_ratio * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        """On (b, h, w, c) features."""
        x = x + self.attention(functional.layer_norm(x, x.shape[-1:]))
        return x + self.contract(
            functional.gelu(self.expand(functional.layer_norm(x, x.shape[-1:])), approximate="tanh")
        )


class Block(nn.Module):
    """`BasicBlock`."""

    def __init__(self, shape: ModelShape, level: int) -> None:
        super().__init__()
        width = shape.widths[level]
        self.layers = nn.Sequential(
            *(SwinLayer(shape, width, n, shift) for n in shape.windows[level] for shift in (0, n // 2))
        )
        self.convs = nn.ModuleList(conv(width, width, 3) for _ in range(shape.convs))

    def forward(self, x: Tensor) -> Tensor:
        """On (b, c, h, w) features."""
        return x + in_series(self.convs, self.layers(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2))


class Miam(nn.Module):
    """`MIAM`, without its codes."""

    def __init__(self, width: int, narrow: int) -> None:
        super().__init__()
        self.squeeze = conv(width, narrow, 1) if narrow != width else None
        self.branches = nn.ModuleList(
            nn.ModuleList(conv(narrow, narrow, k) for _ in range(n)) for k, n in MIAM_BRANCHES
        )
        self.fuse = conv(4 * narrow, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        """On (b, c, h, w) features."""
        squeezed = x if self.squeeze is None else self.squeeze(x)
        fused = self.fuse(torch.cat([in_series(branch, squeezed) for branch in self.branches], 1))
        return fused if self.squeeze is None else x + fused


class Twin(nn.Module):
    """Takes (b, 3, h, w) with sides that are multiples of `shape.grid`."""

    def __init__(self, shape: ModelShape, params: Params) -> None:
        super().__init__()
        self.shape, widths, folded = shape, shape.widths, 3 * shape.unshuffle**2
        self.shallow, self.refine, self.output = (
            conv(folded, widths[0], 3),
            conv(widths[0], widths[0], 3),
            conv(widths[0], folded, 3),
        )
        self.blocks = nn.ModuleList(Block(shape, level) for level in shape.levels)
        self.resamplers = nn.ModuleList(
            conv(4 * widths[old], widths[new], 1) if new > old else conv(widths[old], 4 * widths[new], 1)
            for old, new in pairwise(shape.levels)
            if old != new
        )
        self.miam = Miam(widths[shape.miam_level], shape.miam_width)
        state = {}
        for name, like in self.state_dict().items():
            value = torch.tensor(params[name.replace(".weight", ".kernel")])
            state[name] = value.permute(3, 2, 0, 1).reshape(like.shape) if value.ndim == 4 else value
        self.load_state_dict(state)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        """The derained pictures, not clipped."""
        shape, x = self.shape, images - 0.5
        if shape.detail_gain:
            x = x + shape.detail_gain * (x - functional.avg_pool2d(x, 5, 1, 2, count_include_pad=False))
        x = shallow = self.shallow(fold(x, shape.unshuffle))
        skips: list[Tensor] = []
        resamplers = list(self.resamplers)
        for index, level in enumerate(shape.levels):
            if level > len(skips):
                skips.append(x)
                x = resamplers.pop(0)(fold(x, 2))
            elif level < len(skips):
                x = skips.pop() + unfold(resamplers.pop(0)(x), 2)
            x = self.blocks[index](x)
            if index == shape.miam_block:
                x = self.miam(x)
        x = unfold(self.output(self.refine(x) + shallow), shape.unshuffle).float()
        return images + RESIDUAL_SCALE * x if shape.residual else x + 0.5


class PReNetLayers(nn.Module):
    """PReNet's arithmetic (Ren et al., CVPR 2019), untrained: six passes of a ConvLSTM and five residual blocks."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.gates, self.last = conv(6, 32, 3), conv(64, 128, 3), conv(32, 3, 3)
        self.blocks = nn.ModuleList(nn.ModuleList([conv(32, 32, 3), conv(32, 32, 3)]) for _ in range(5))
        self.to(memory_format=torch.channels_last)

    def forward(self, rainy: Tensor) -> Tensor:
        """The last pass's estimate."""
        estimate, hidden, cell = rainy, None, 0.0
        for _ in range(6):
            x = self.first(torch.cat([rainy, estimate], 1)).relu()
            hidden = torch.zeros_like(x) if hidden is None else hidden
            enter, forget, candidate, leave = self.gates(torch.cat([x, hidden], 1)).chunk(4, 1)
            cell = forget.sigmoid() * cell + enter.sigmoid() * candidate.tanh()
            x = hidden = leave.sigmoid() * torch.tanh(cell)
            for block in self.blocks:
                x = (x + in_series(block, x).relu()).relu()
            estimate = rainy + self.last(x)
        return estimate
