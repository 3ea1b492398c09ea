"""PRRN as an ONNX graph with free height and width. It mirrors `prrn_jax.model`, with channels first."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from prrn_jax import __version__
from prrn_jax.infer.weights import Weights
from prrn_jax.model.attention import relative_bias
from prrn_jax.model.prrn import RESIDUAL_SCALE
from prrn_jax.model.shape import MIAM_BRANCHES

_END = 2**31 - 1


class _Graph:
    """Collects nodes. Values are named by strings; any other input becomes a constant."""

    def __init__(self, weights: Weights) -> None:
        self.shape, self._params = weights.shape, weights.params
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        output = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self._name(value) for value in inputs], [output], **attributes))
        return output

    def conv(self, x: str, name: str) -> str:
        kernel = self._params[f"{name}.kernel"]
        return self("Conv", x, kernel.transpose(3, 2, 0, 1), self._params[f"{name}.bias"], pads=[len(kernel) // 2] * 4)

    def in_series(self, x: str, name: str, count: int) -> str:
        for index in range(count):
            x = self.conv(self("Relu", x) if index else x, f"{name}.{index}")
        return x

    def normalise(self, x: str) -> str:
        x = self("Sub", x, self("ReduceMean", x, [1]))
        return self("Div", x, self("Sqrt", self("Add", self("ReduceMean", self("Mul", x, x), [1]), 1e-5)))

    def roll(self, x: str, shift: int) -> str:
        """Move the first `shift` rows and columns to the end; negative, the last to the start."""
        for axis in (2, 3) if shift else ():
            x = self(
                "Concat",
                self("Slice", x, [shift], [_END], [axis]),
                self("Slice", x, [0], [shift], [axis]),
                axis=axis,
            )
        return x

    def attention(self, x: str, name: str, *, width: int, window: int, shift: int) -> str:
        heads, size = self.shape.heads, window**2
        rows, columns = (self("Shape", x, start=axis, end=axis + 1) for axis in (2, 3))
        down, across = (self("Div", side, [window]) for side in (rows, columns))

        def windows(planes: str, heads: int, depth: int) -> str:
            planes = self("Reshape", planes, self("Concat", [heads, depth], down, [window], across, [window], axis=0))
            return self("Reshape", self("Transpose", planes, perm=[2, 4, 0, 3, 5, 1]), [-1, heads, size, depth])

        qkv = self.conv(self.roll(x, shift), f"{name}.qkv")
        query, key, value = (
            windows(self("Slice", qkv, [n * width], [(n + 1) * width], [1]), heads, width // heads) for n in range(3)
        )
        logits = self("MatMul", self("Mul", query, (width // heads) ** -0.5), self("Transpose", key, perm=[0, 1, 3, 2]))
        logits = self("Add", logits, relative_bias(self._params[f"{name}.position"], window))
        if shift:
            top, left = (
                self(
                    "Reshape",
                    self(
                        "Cast",
                        self("Less", self("Range", 0, self("Squeeze", side), 1), shift),
                        to=TensorProto.INT64,
                    ),
                    layout,
                )
                for side, layout in ((rows, [1, 1, -1, 1]), (columns, [1, 1, 1, -1]))
            )
            region = windows(self.roll(self("Add", top, self("Mul", left, 2)), shift), 1, 1)
            logits = self("Where", self("Equal", region, self("Transpose", region, perm=[0, 1, 3, 2])), logits, -1e9)
        y = self("MatMul", self("Softmax", logits, axis=-1), value)
        y = self("Reshape", y, self("Concat", down, across, [heads, window, window, -1], axis=0))
        y = self("Reshape", self("Transpose", y, perm=[2, 5, 0, 3, 1, 4]), self("Shape", x))
        return self.roll(self.conv(y, f"{name}.project"), -shift)

    def block(self, x: str, name: str, level: int) -> str:
        y, layers = x, [(window, shift) for window in self.shape.windows[level] for shift in (0, window // 2)]
        for index, (window, shift) in enumerate(layers):
            layer, width = f"{name}.layers.{index}", self.shape.widths[level]
            y = self(
                "Add",
                y,
                self.attention(self.normalise(y), f"{layer}.attention", width=width, window=window, shift=shift),
            )
            hidden = self("Gelu", self.conv(self.normalise(y), f"{layer}.expand"), approximate="tanh")
            y = self("Add", y, self.conv(hidden, f"{layer}.contract"))
        return self("Add", x, self.in_series(y, f"{name}.convs", self.shape.convs))

    def miam(self, x: str) -> str:
        narrow = "miam.squeeze.kernel" in self._params
        squeezed = self.conv(x, "miam.squeeze") if narrow else x
        branches = [self.in_series(squeezed, f"miam.branches.{n}", count) for n, (_, count) in enumerate(MIAM_BRANCHES)]
        fused = self.conv(self("Concat", *branches, axis=1), "miam.fuse")
        return self("Add", x, fused) if narrow else fused

    def network(self, image: str) -> str:
        shape, sides = self.shape, self("Shape", image, start=1, end=3)
        padding = self("Concat", [0] * 6, self("Mod", self("Neg", sides), [shape.grid]), axis=0)
        image = self("Pad", self("Transpose", image, perm=[0, 3, 1, 2]), padding, mode="edge")
        x = self("Sub", image, 0.5)
        if shape.detail_gain:
            detail = self("Sub", x, self("AveragePool", x, kernel_shape=[5, 5], pads=[2] * 4))
            x = self("Add", x, self("Mul", detail, float(shape.detail_gain)))
        x = shallow = self.conv(self("SpaceToDepth", x, blocksize=shape.unshuffle), "shallow")
        skips: list[str] = []
        moves = (f"moves.{index}" for index in range(len(shape.levels)))
        for index, level in enumerate(shape.levels):
            if level > len(skips):
                skips.append(x)
                x = self.conv(self("SpaceToDepth", x, blocksize=2), next(moves))
            elif level < len(skips):
                x = self("Add", skips.pop(), self("DepthToSpace", self.conv(x, next(moves)), blocksize=2))
            x = self.block(x, f"blocks.{index}", level)
            if shape.miam and index == shape.miam_block:
                x = self.miam(x)
        x = self.conv(self("Add", self.conv(x, "refine"), shallow), "output")
        x = self("DepthToSpace", x, blocksize=shape.unshuffle)
        x = self("Add", image, self("Mul", x, RESIDUAL_SCALE)) if shape.residual else self("Add", x, 0.5)
        return self("Transpose", self("Clip", self("Slice", x, [0, 0], sides, [2, 3]), 0.0, 1.0), perm=[0, 2, 3, 1])


def to_onnx(weights: Weights) -> onnx.ModelProto:
    """The deraining network, with its padding inside the graph. The atmosphere network is not included."""
    graph = _Graph(weights)
    graph.nodes.append(helper.make_node("Identity", [graph.network("image")], ["derained"]))
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "height", "width", 3])]
        for name in ("image", "derained")
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "prrn", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 20)],
        ir_version=9,
        producer_name="prrn-jax",
        producer_version=__version__,
    )
    onnx.checker.check_model(model)
    return model
