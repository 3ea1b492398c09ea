"""Training on the cores of one CPU.

Each device finds the gradient of its crops. It then updates its part of the parameters, and holds the optimiser's
state of that part alone. Parts travel as flat vectors, since handing over an array costs more than its size does.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.cores import Program
from prrn_jax.model.network import Params
from prrn_jax.train.devices import Devices
from prrn_jax.train.objectives import Metrics
from prrn_jax.train.step import Learner, State

Shapes = Mapping[str, tuple[int, ...]]


def _divide(params: Params, count: int) -> list[Shapes]:
    """Parts that take SOAP about equally long."""
    parts: list[dict[str, tuple[int, ...]]] = [{} for _ in range(count)]

    def work(shape: tuple[int, ...]) -> int:
        return math.prod(shape) * sum(shape)

    for name in sorted(params, key=lambda name: (-work(params[name].shape), name)):
        min(parts, key=lambda part: sum(map(work, part.values())))[name] = params[name].shape
    return list(parts)


def _flat(params: Params, part: Shapes) -> jax.Array:
    return jnp.concatenate([jnp.zeros(0), *(params[name].ravel() for name in part)])


def _named(vector: Any, part: Shapes) -> Params:
    ends = np.cumsum([math.prod(shape) for shape in part.values()])
    return {
        name: vector[end - math.prod(part[name]) : end].reshape(part[name])
        for name, end in zip(part, ends, strict=True)
    }


def _by_name(node: Any) -> bool:
    """Whether a node of the state has an entry for each parameter."""
    return isinstance(node, dict)


class CoreStepper:
    """A `Stepper` whose devices run programs of their own, and exchange their results through the host's memory."""

    def __init__(
        self,
        learner: Learner,
        devices: Devices,
        state: State,
        finish: Callable[[Any], Any],
        like: Any,
    ) -> None:
        self._devices, self._share = devices.all, devices.share
        parts = _divide(state.params, len(devices.all))

        def joined(vectors: Sequence[jax.Array]) -> Params:
            return {name: x for pair in zip(vectors, parts, strict=True) for name, x in _named(*pair).items()}

        def flat_gradients(vectors: Sequence[jax.Array], batch: Any, overall: Any) -> tuple[list[jax.Array], Metrics]:
            grads, metrics = learner.gradients(joined(vectors), batch, overall)
            return [_flat(grads, part) for part in parts], metrics

        def mean_and_square(part: Shapes, vectors: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
            mean = sum(vectors[1:], vectors[0]) / len(vectors)
            return mean, learner.squared_norm(_named(mean, part))

        def update(
            part: Shapes, state: State, gradient: jax.Array, norm: jax.Array
        ) -> tuple[State, jax.Array, Metrics]:
            state, metrics = learner.update(state, _named(gradient, part), norm)
            return state, _flat(state.params, part), metrics

        self._vectors: list[Any] = [
            np.concatenate([np.zeros(0, np.float32), *(state.params[name].ravel() for name in part)]) for part in parts
        ]
        self._finish = Program(finish, devices.all, self._share_of(like, 0))
        batch, overall, self._statistics = self._finish.compiled.out_info, None, None
        if learner.objective.aligns:
            self._statistics = Program(
                lambda vectors, b: learner.statistics(joined(vectors), b), devices.all, self._vectors, batch
            )
            overall = self._statistics.compiled.out_info
        self._gradients = Program(flat_gradients, devices.all, self._vectors, batch, overall)
        self.compiled = self._gradients.compiled

        self._states, self._means, self._updates = [], [], []
        for device, part, vector in zip(devices.all, parts, self._vectors, strict=True):
            own = jax.tree.map(
                lambda node, part=part: {name: node[name] for name in part} if _by_name(node) else node,
                jax.tree.map(np.array, state),
                is_leaf=_by_name,
            )
            self._means.append(Program(partial(mean_and_square, part), [device], [vector] * len(parts)))
            self._updates.append(Program(partial(update, part), [device], own, vector, np.float32(0), donate=[0]))
            self._states.append(jax.device_put(own, device))
        import threadpoolctl  # only here, since importing it sets an environment variable

        # SOAP's eigendecompositions run in LAPACK, whose threads would spin on the other devices' cores.
        threadpoolctl.threadpool_limits(1, "blas")

    def _share_of(self, loaded: Any, index: int) -> Any:
        return jax.tree.map(lambda x: x[index * self._share : (index + 1) * self._share], loaded)

    def load(self, loaded: Any) -> Any:
        """Share out this host's slots, and finish them on the devices."""
        return [self._finish(device, self._share_of(loaded, index)) for index, device in enumerate(self._devices)]

    def advance(self, batch: Any) -> Callable[[], dict[str, float]]:
        """Start a step. The result waits for its metrics."""
        vectors, overall = jax.device_get(self._vectors), None
        shares = list(zip(self._devices, batch, strict=True))
        if self._statistics:
            overall = np.mean(jax.device_get([self._statistics(on, vectors, share) for on, share in shares]), axis=0)
        results = jax.device_get([self._gradients(on, vectors, share, overall) for on, share in shares])
        grads, losses = zip(*results, strict=True)

        means = [self._means[n](on, [parts[n] for parts in grads]) for n, on in enumerate(self._devices)]
        norm = np.sqrt(np.sum([np.asarray(square) for _, square in means]))
        for n, on in enumerate(self._devices):
            self._states[n], self._vectors[n], metrics = self._updates[n](on, self._states[n], means[n][0], norm)
        mean_losses = jax.tree.map(lambda *values: np.mean(values), *losses)
        return lambda: {name: float(value) for name, value in sorted((mean_losses | metrics).items())}

    def state(self) -> State:
        """A copy of the whole state on this host."""

        def join(*nodes: Any) -> Any:
            return {name: value for node in nodes for name, value in node.items()} if _by_name(nodes[0]) else nodes[0]

        return jax.tree.map(np.array, jax.tree.map(join, *self._states, is_leaf=_by_name))
