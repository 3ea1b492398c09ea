"""The photo model as an ONNX graph with free height and width, converted from its JAX function."""

from collections.abc import Mapping

import jax
import jax2onnx
import numpy as np
import onnx
import onnx_ir
from onnx import TensorProto, helper, numpy_helper
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from prrn_jax import __version__
from prrn_jax.errors import UserError
from prrn_jax.infer import whole
from prrn_jax.infer.cascade import MOST_HALVINGS
from prrn_jax.infer.derainer import Derainer
from prrn_jax.media.onnx_models import open_onnx
from prrn_jax.model.kernels import PLAIN
from prrn_jax.model.network import Network, Params
from prrn_jax.weights import JUDGE, STREAKS

_OPSET = 21
_TOLERANCE = 1e-3


def _converted(networks: Mapping[str, Network], params: Mapping[str, Params], levels: int) -> onnx.ModelProto:
    """The graph from `cells`, a canvas as (1, rows, grid, columns, grid, 3), and the picture's `size`, to `padded`."""
    grid = whole.canvas_grid(networks, levels)

    def on_cells(cells: jax.Array, size: jax.Array) -> jax.Array:
        # So the converter knows that the sides are multiples of the grid, which it could not tell of a padded picture.
        canvas = cells.reshape(1, cells.shape[1] * grid, cells.shape[3] * grid, 3)
        return whole.on_canvas(networks, params, PLAIN, levels, canvas, size)

    inputs = [(1, "rows", grid, "columns", grid, 3), jax.ShapeDtypeStruct((2,), np.int32)]
    try:
        return jax2onnx.to_onnx(on_cells, inputs, opset=_OPSET, input_names=["cells", "size"], output_names=["padded"])
    except Exception as error:  # whatever the network does with a size that is only a symbol
        cause = next(iter(str(error).strip().splitlines()), "")[:300]
        raise UserError(
            f"jax2onnx can't convert {networks[STREAKS].kind.__name__} for free sizes: {type(error).__name__}: {cause}"
        ) from error
    finally:
        jax.clear_caches()  # which hold what was traced while the converter had replaced JAX's functions


def _pad_and_crop(graph: onnx.GraphProto, grid: int) -> None:
    """Make the graph take `image` and give `derained`, of any size."""
    constants = {"grid": [grid], "one": [1], "three": [3], "zero": [0], "corner": [0, 0], "axes": [1, 2]}
    graph.initializer.extend(numpy_helper.from_array(np.array(v, np.int64), f"any_{k}") for k, v in constants.items())

    def node(kind: str, inputs: str, outputs: str, **attributes: object) -> onnx.NodeProto:
        ends = ("image", "cells", "size", "padded", "derained")
        names = ([name if name in ends else f"any_{name}" for name in words.split()] for words in (inputs, outputs))
        return helper.make_node(kind, *names, **attributes)  # type: ignore[arg-type]

    nodes = [
        node("Shape", "image", "sides", start=1, end=3),
        node("Cast", "sides", "size", to=TensorProto.INT32),
        node("Neg", "sides", "negated"),
        node("Mod", "negated grid", "margins"),
        node("Concat", "zero corner zero zero margins zero", "padding", axis=0),
        node("Pad", "image padding", "canvas", mode="edge"),
        node("Add", "sides margins", "canvas_sides"),
        node("Div", "canvas_sides grid", "counts"),
        node("Split", "counts", "rows columns", num_outputs=2),
        node("Concat", "one rows grid columns grid three", "layout", axis=0),
        node("Reshape", "canvas layout", "cells"),
        *graph.node,
        node("Slice", "padded corner sides axes", "derained"),
    ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    for ends, name in ((graph.input, "image"), (graph.output, "derained")):
        del ends[:]
        ends.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "height", "width", 3]))


def to_onnx(derainer: Derainer) -> bytes:
    """The file's contents, once ONNX Runtime has been seen to agree with JAX on a picture."""
    levels = MOST_HALVINGS if JUDGE in derainer.networks else 0
    repeated = onnx_ir.from_proto(_converted(derainer.networks, derainer.params, levels))  # its weights, at each scale
    model = onnx_ir.to_proto(DeduplicateHashedInitializersPass()(repeated).model)
    _pad_and_crop(model.graph, whole.canvas_grid(derainer.networks, levels))
    model.producer_name, model.producer_version = "prrn-jax", __version__
    content, image = model.SerializeToString(), np.random.default_rng(0).random((1, 45, 83, 3), np.float32)
    (theirs,) = open_onnx(content, name="The converted network").run(None, {"image": image})
    if not np.abs(theirs[0] - derainer(image[0])).max() < _TOLERANCE:
        name = derainer.networks[STREAKS].kind.__name__
        raise UserError(f"jax2onnx converts {name} wrongly: the graph's output differs from JAX's.")
    return content
