"""The training step, as one device sees it: the gradient of its crops, and the update."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from prrn_jax.model.kernels import PLAIN, Kernels
from prrn_jax.model.network import Network, Params
from prrn_jax.sources.feed import Batch
from prrn_jax.train.config import Train
from prrn_jax.train.objectives import Metrics, Objective
from prrn_jax.train.optimizer import optimizer, schedule

AXIS = "data"


class State(NamedTuple):
    """All that a run needs to go on."""

    step: Any
    params: Params
    optimizer: Any
    average: Params | None  # moving average of the parameters


@dataclass(frozen=True)
class Learner:
    """A network, what it minimises and how. The last two fields say how a device gets through its crops.

    A running statistic, such as a batch norm's, has its change in the place of a gradient, and is averaged like one.
    """

    network: Network
    objective: Objective
    train: Train
    micro_batches: int = 1
    kernels: Kernels = PLAIN

    def _optimizer(self) -> optax.GradientTransformationExtraArgs:
        return optax.with_extra_args_support(optimizer(self.train, clip=self.objective.scale))

    def initial_state(self, params: Params) -> State:
        """The state before the first step, on the host."""

        def build(params: Params) -> State:
            return State(jnp.int32(0), params, self._optimizer().init(params), params if self.train.average else None)

        return jax.device_get(jax.jit(build)(params))

    def _bound(self, params: Params, batch: Batch) -> Any:
        seed = jnp.uint32(0) if batch.seed is None else batch.seed[0]
        return self.network.bind(params, self.kernels, training_seed=seed)

    def _in_micro_batches(self, batch: Batch) -> Batch:
        return jax.tree.map(lambda x: x.reshape(self.micro_batches, -1, *x.shape[1:]), batch)

    def statistics(self, params: Params, batch: Batch) -> jax.Array:
        """The objective's statistics of a device's crops."""

        def of(crops: Batch) -> jax.Array:
            return self.objective.statistics(partial(self.network.run, self._bound(params, crops)), crops)

        return jax.lax.map(of, self._in_micro_batches(batch)).mean(0)

    def _micro_gradients(self, params: Params, crops: Batch, overall: jax.Array | None) -> tuple[Params, Metrics]:
        def of_all(own: jax.Array) -> jax.Array:
            return jax.lax.pmean(own, AXIS) if overall is None else overall

        def loss(params: Params) -> tuple[jax.Array, tuple[Metrics, Params]]:
            module = self._bound(params, crops)
            metrics = self.objective.metrics(partial(self.network.run, module), crops, of_all)
            return metrics["loss"], (metrics, self.network.statistics_of(module))

        grads, (metrics, statistics) = jax.grad(loss, has_aux=True)(params)
        return grads | {name: value - params[name] for name, value in statistics.items()}, metrics

    def gradients(self, params: Params, batch: Batch, overall: jax.Array | None) -> tuple[Params, Metrics]:
        """The gradient and the losses of a device's crops, given the mean of all devices' `statistics`."""
        if self.micro_batches == 1:
            return self._micro_gradients(params, batch, overall)
        # Optax's MultiSteps runs the optimiser that it wraps on every micro-batch, so it only gets to average.
        accumulator = optax.MultiSteps(optax.identity(), self.micro_batches)

        def add(carry: Any, crops: Batch) -> tuple[Any, Metrics]:
            grads, metrics = self._micro_gradients(params, crops, overall)
            return accumulator.update(grads, carry[1]), metrics

        start = jax.tree.map(jnp.zeros_like, params), accumulator.init(params)
        (mean, _), metrics = jax.lax.scan(add, start, self._in_micro_batches(batch))
        return mean, jax.tree.map(jnp.mean, metrics)

    def squared_norm(self, grads: Params) -> jax.Array:
        """Of all the gradients or of some."""
        return sum((jnp.sum(x**2) for name, x in grads.items() if name not in self.network.statistics), jnp.zeros(()))

    def update(self, state: State, grads: Params, norm: jax.Array) -> tuple[State, Metrics]:
        """The next state of all the parameters or of some, given their gradients and the norm of those of all."""
        updates: Any
        updates, optimizer_state = self._optimizer().update(grads, state.optimizer, state.params, norm=norm)
        changes = {name: grads[name] for name in self.network.statistics & grads.keys()}
        params: Any = optax.apply_updates(state.params, updates | changes)
        average: Any = state.average
        if average is not None:
            decay = jnp.minimum(self.train.average, state.step / (state.step + 10))
            average = optax.incremental_update(params, average, 1 - decay)
        metrics = {"gradient_norm": norm, "lr": jnp.asarray(schedule(self.train)(state.step))}
        return State(state.step + 1, params, optimizer_state, average), metrics

    def step(self, state: State, batch: Batch) -> tuple[State, Metrics]:
        """A whole step from a device's share of the batch, under the mapped axis `AXIS`."""
        overall = None  # with one micro-batch, the loss finds them on its way
        if self.objective.aligns and self.micro_batches > 1:
            overall = jax.lax.pmean(self.statistics(state.params, batch), AXIS)
        grads, losses = jax.lax.pmean(self.gradients(state.params, batch, overall), AXIS)
        state, metrics = self.update(state, grads, jnp.sqrt(self.squared_norm(grads)))
        return state, losses | metrics
