"""Training on all devices of all hosts, under `jit` with sharding or under `pmap`. Each holds the whole state."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from prrn_jax.model.kernels import CPU_COMPILER_OPTIONS
from prrn_jax.train.devices import Devices
from prrn_jax.train.step import AXIS, Learner, State

_WHOLE, _SHARES = PartitionSpec(), PartitionSpec(AXIS)


class MeshStepper:
    """A `Stepper` whose devices run one program, and average their gradients within it."""

    def __init__(
        self,
        learner: Learner,
        devices: Devices,
        state: State,
        finish: Callable[[Any], Any],
        like: Any,
    ) -> None:
        self._local, self._pmap = devices.local, devices.parallel == "pmap"
        self._mesh, step = Mesh(np.array(devices.all), (AXIS,)), learner.step
        self._step: Any
        self._finish: Any
        if self._pmap:
            self._finish = jax.pmap(finish, devices=devices.all)
            self._step = jax.pmap(step, AXIS, devices=devices.all, donate_argnums=0)
            self._state = jax.tree.map(lambda x: np.stack([x] * self._local), state)
        else:
            options = CPU_COMPILER_OPTIONS if devices.all[0].platform == "cpu" else None
            self._finish = jax.jit(self._mapped(finish, _SHARES, _SHARES))
            mapped = self._mapped(step, (_WHOLE, _SHARES), _WHOLE)
            self._step = jax.jit(mapped, donate_argnums=0, compiler_options=options)
            self._state = self._put(jax.tree.map(np.array, state), _WHOLE)
        self.compiled = self._step.lower(self._state, self.load(like)).compile()

    def _mapped(self, function: Callable[..., Any], inputs: Any, outputs: PartitionSpec) -> Any:
        return jax.shard_map(function, mesh=self._mesh, in_specs=inputs, out_specs=outputs, check_vma=False)

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        return jax.make_array_from_process_local_data(NamedSharding(self._mesh, spec), tree)

    def _fetch(self, tree: Any) -> Any:
        """A copy of replicated arrays on this host."""
        copies = jax.tree.map(lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x[:1]), tree)
        return jax.tree.map(lambda x: x[0], copies) if self._pmap else copies

    def load(self, loaded: Any) -> Any:
        """Share out this host's slots, and finish them on the devices."""
        if self._pmap:
            return self._finish(jax.tree.map(lambda x: x.reshape(self._local, -1, *x.shape[1:]), loaded))
        return self._finish(self._put(loaded, _SHARES))

    def advance(self, batch: Any) -> Callable[[], dict[str, float]]:
        """Start a step. The result waits for its metrics."""
        self._state, metrics = self._step(self._state, batch)
        return lambda: {name: float(value) for name, value in self._fetch(metrics).items()}

    def state(self) -> State:
        """A copy of the whole state on this host."""
        return self._fetch(self._state)
