"""NNX modules as flat dictionaries of arrays, which is how they are trained and stored."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from flax import nnx

from prrn_jax.model.kernels import PLAIN, Kernels
from prrn_jax.model.prrn import PRRN
from prrn_jax.model.shape import ModelShape

Params = dict[str, Any]
M = TypeVar("M", bound=nnx.Module)


def _named(state: nnx.State) -> Params:
    return {".".join(map(str, path)): leaf.get_value() for path, leaf in nnx.to_flat_state(state)}


class Blueprint(Generic[M]):
    """A module without its weights."""

    def __init__(self, build: Callable[[np.random.Generator], M]) -> None:
        self._build = build
        self._graph, state = nnx.split(build(np.random.default_rng(0)))
        self._tree = jax.tree.structure(state)
        self.shapes = {name: leaf.shape for name, leaf in _named(state).items()}

    def init(self, seed: int) -> Params:
        """Fresh weights."""
        return _named(nnx.state(self._build(np.random.default_rng(seed))))

    def bind(self, params: Params, kernels: Kernels = PLAIN) -> M:
        """The module with these weights, computed by these kernels."""
        module = nnx.merge(self._graph, jax.tree.unflatten(self._tree, [params[name] for name in self.shapes]))
        module.set_attributes(kernels=kernels, raise_if_not_found=False)
        return module


@cache
def prrn(shape: ModelShape) -> Blueprint[PRRN]:
    """The blueprint of a PRRN."""
    return Blueprint(lambda rng: PRRN(shape, rng=rng))
