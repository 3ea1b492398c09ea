"""A network as an ONNX graph with free height and width, converted from its JAX function."""

import jax
import jax.numpy as jnp
import jax2onnx
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from prrn_jax import __version__
from prrn_jax.errors import UserError
from prrn_jax.media.onnx_models import open_onnx
from prrn_jax.model.network import Network, Params

_OPSET = 21
_TOLERANCE = 1e-3


def _converted(network: Network, params: Params) -> onnx.ModelProto:
    """The graph from `cells`, a picture as (1, rows, grid, columns, grid, 3), to `padded`."""

    def on_cells(cells: jax.Array) -> jax.Array:
        # So the converter knows that the sides are multiples of the grid, which it could not tell of a padded picture.
        _, rows, grid, columns, _, _ = cells.shape
        return jnp.clip(network(params, cells.reshape(1, rows * grid, columns * grid, 3)).images, 0, 1)

    cells = (1, "rows", network.grid, "columns", network.grid, 3)
    try:
        return jax2onnx.to_onnx(on_cells, [cells], opset=_OPSET, input_names=["cells"], output_names=["padded"])
    except Exception as error:  # whatever the network does with a size that is only a symbol
        cause = next(iter(str(error).strip().splitlines()), "")[:300]
        raise UserError(
            f"jax2onnx can't convert {network.kind.__name__} for free sizes: {type(error).__name__}: {cause}"
        ) from error
    finally:
        jax.clear_caches()  # which hold what was traced while the converter had replaced JAX's functions


def _pad_and_crop(graph: onnx.GraphProto, grid: int) -> None:
    """Make the graph take `image` and give `derained`, of any size."""
    constants = {"grid": [grid], "one": [1], "three": [3], "zero": [0], "corner": [0, 0], "axes": [1, 2]}
    graph.initializer.extend(numpy_helper.from_array(np.array(v, np.int64), f"any_{k}") for k, v in constants.items())

    def node(kind: str, inputs: str, outputs: str, **attributes: object) -> onnx.NodeProto:
        ends = ("image", "cells", "padded", "derained")
        names = ([name if name in ends else f"any_{name}" for name in words.split()] for words in (inputs, outputs))
        return helper.make_node(kind, *names, **attributes)  # type: ignore[arg-type]

    nodes = [
        node("Shape", "image", "sides", start=1, end=3),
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


def to_onnx(network: Network, params: Params) -> bytes:
    """The file's contents, once ONNX Runtime has been seen to agree with JAX on a picture."""
    model = _converted(network, params)
    _pad_and_crop(model.graph, network.grid)
    model.producer_name, model.producer_version = "prrn-jax", __version__
    content, image = model.SerializeToString(), np.random.default_rng(0).random((1, 45, 83, 3), np.float32)
    (theirs,) = open_onnx(content, name="The converted network").run(None, {"image": image})
    ours = np.clip(jax.jit(network.__call__)(params, image).images, 0, 1)
    if not np.abs(theirs - ours).max() < _TOLERANCE:
        raise UserError(f"jax2onnx converts {network.kind.__name__} wrongly: the graph's output differs from JAX's.")
    return content
