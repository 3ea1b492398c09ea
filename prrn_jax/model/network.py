"""The contract between a Flax NNX module and all that trains, tiles, stores or exports it.

A module is built as `Module(rngs=nnx.Rngs(seed))`, and called on (b, h, w, 3) floats in [0, 1]. It returns images of
that shape, or images and codes of shape (b, c) or (b, branches, c) for the student's alignment. All else is optional:

- `grid`: h and w are padded to a multiple of it.
- `halo`: how many pixels away an input can still change an output. Without it, a picture is not cut into tiles.
- `frames`: how many frames it takes; 1 is a photo. With more, they come as so many `channels`.
- `floats_per_pixel`: what a forward pass holds at its peak, which sets the size of the tiles.
- `takes_extent`: the call takes `extent=`, the rows and columns of a larger canvas that are the picture.
- `takes_steering`: the call takes `steering=`, what is known of the photo's rain (`steering.py`), or None.
- `stride`: it gives a map with a value for each square of so many pixels, in the place of images.
- `from_settings(settings, seed)`, a class method, builds a module that has settings. `check_size(settings, arrays,
  numbers)` refuses settings that need more than a weights file holds, before they are built.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from prrn_jax.model.kernels import PLAIN, Kernels, Tunable

Params = dict[str, Any]


class Output(NamedTuple):
    """What a network makes of a batch."""

    images: jax.Array  # not clipped
    codes: jax.Array | None  # (b, branches, c)


Forward = Callable[..., Output]  # of images, and perhaps `steering=`


def _is_stored(path: Any, node: Any) -> bool:
    """Parameters and running statistics are; counters, random keys and plain arrays are built anew."""
    if not isinstance(node, nnx.Variable) or isinstance(node, nnx.RngState | nnx.Intermediate):
        return False
    return node.get_value() is not None and jnp.issubdtype(jnp.result_type(node.get_value()), jnp.floating)


def _named(state: nnx.State) -> Params:
    return {".".join(map(str, path)): leaf.get_value() for path, leaf in nnx.to_flat_state(state)}


def _reseeded(leaf: Any, seed: jax.Array) -> Any:
    if not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    return jax.vmap(jax.random.fold_in, (0, None))(leaf.ravel(), seed).reshape(leaf.shape)


class Network:
    """A module's structure and the facts about it. Its weights are a flat dictionary of arrays, held elsewhere."""

    def __init__(self, architecture: str, kind: Any, settings: Mapping[str, Any]) -> None:
        self.architecture, self.kind, self.settings = architecture, kind, dict(settings)
        module = self._build(0)
        self.grid: int = getattr(module, "grid", 1)
        self.halo: int | None = getattr(module, "halo", None)
        self.frames: int = getattr(module, "frames", 1)
        self.channels: int = module.channels if self.frames > 1 and isinstance(module, Tunable) else 3  # type: ignore[attr-defined]
        self.floats_per_pixel: float = getattr(module, "floats_per_pixel", 400)
        self.takes_extent: bool = getattr(module, "takes_extent", False)
        self.takes_steering: bool = getattr(module, "takes_steering", False)
        self.stride: int = getattr(module, "stride", 1) if isinstance(module, Tunable) else 1
        self.tunable = isinstance(module, Tunable)  # in its precision and rematerialisation
        split: Any = nnx.split(module, _is_stored, nnx.RngState, ...)
        self._graph, stored, self._random, self._constants = split
        self._tree = jax.tree.structure(stored)
        self.shapes = {name: np.shape(value) for name, value in _named(stored).items()}
        self.statistics = frozenset(self.shapes.keys() - _named(nnx.filter_state(stored, nnx.Param)).keys())

    def _build(self, seed: int) -> Any:
        with jax.ensure_compile_time_eval():
            if hasattr(self.kind, "from_settings"):
                return self.kind.from_settings(self.settings, seed)
            return self.kind(rngs=nnx.Rngs(seed))

    def init(self, seed: int) -> Params:
        """Fresh weights."""
        values = _named(nnx.state(self._build(seed), _is_stored))
        return {name: np.asarray(value, np.float32) for name, value in values.items()}

    def bind(self, params: Params, kernels: Kernels = PLAIN, *, training_seed: jax.Array | None = None) -> Any:
        """The module with these weights and kernels. It is in training mode if it gets a seed for its dropout."""
        stored, random = jax.tree.unflatten(self._tree, [params[name] for name in self.shapes]), self._random
        if training_seed is not None:
            random = jax.tree.map(lambda leaf: _reseeded(leaf, training_seed), random)
        module = nnx.merge(self._graph, stored, random, self._constants, copy=True)
        module.set_attributes(Tunable, kernels=kernels, raise_if_not_found=False)
        if training_seed is None:
            module.eval()
        else:
            module.train()
        return module

    def run(self, module: Any, images: jax.Array, extent: Any = None, steering: Any = None) -> Output:
        """A bound module's output for images of any size."""
        _, height, width, _ = images.shape
        below, right = -height % self.grid, -width % self.grid
        if below != 0 or right != 0:
            images = jnp.pad(images, ((0, 0), (0, below), (0, right), (0, 0)), "edge")
        options = {"extent": extent} if self.takes_extent else {}
        result = module(images, **options, **({"steering": steering} if self.takes_steering else {}))
        output, codes = result if isinstance(result, tuple | list) else (result, None)
        if below != 0 or right != 0:
            output = output[:, :height, :width]
        if codes is not None:
            codes = codes.reshape(len(codes), -1, codes.shape[-1]).astype(jnp.float32)
        return Output(output.astype(jnp.float32), codes)

    def __call__(
        self, params: Params, images: jax.Array, *, kernels: Kernels = PLAIN, extent: Any = None, steering: Any = None
    ) -> Output:
        """The pure function, in evaluation mode."""
        return self.run(self.bind(params, kernels), images, extent, steering)

    def statistics_of(self, module: Any) -> Params:
        """The running statistics, such as a batch norm's, as a bound module's calls have left them."""
        values = _named(nnx.state(module, _is_stored)) if self.statistics else {}
        return {name: values[name] for name in self.statistics}

    @property
    def abstract_params(self) -> Params:
        """The weights' shapes and types, for tracing."""
        return {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in self.shapes.items()}

    @cached_property
    def gives_codes(self) -> bool:
        """Whether it can be aligned with real rain."""
        images = jax.ShapeDtypeStruct((1, 16 * self.grid, 16 * self.grid, self.channels), np.float32)
        return jax.eval_shape(self.__call__, self.abstract_params, images).codes is not None
