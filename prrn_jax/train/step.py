"""The training step, as one device sees it. `jit` and `pmap` only wrap it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from prrn_jax.datasets.loader import Batch
from prrn_jax.model.functional import Params, prrn
from prrn_jax.train import losses
from prrn_jax.train.config import Config
from prrn_jax.train.optimizer import optimizer, schedule

AXIS = "data"
Metrics = dict[str, jax.Array]


class State(NamedTuple):
    """All that a run needs to go on."""

    step: Any
    params: Params
    optimizer: Any
    average: Params | None  # moving average of the parameters


@dataclass(frozen=True)
class Execution:
    """How a device gets through its share of a batch. Only `dtype` changes the result."""

    micro_batches: int = 1
    dtype: str = "float32"
    remat: bool = False
    fused: bool = False  # cuDNN's attention


def initial_state(config: Config, params: Params) -> State:
    def build(params: Params) -> State:
        return State(jnp.int32(0), params, optimizer(config).init(params), params if config.train.average else None)

    return jax.device_get(jax.jit(build)(params))


def make_loss(config: Config, execution: Execution) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The loss of one micro-batch, and the function that gives its (real, synthetic) code distributions."""

    def forward(params: Params, images: jax.Array) -> Any:
        return prrn(config.model).bind(params)(
            images, dtype=execution.dtype, remat=execution.remat, fused=execution.fused
        )

    def distributions(params: Params, batch: Batch) -> jax.Array:
        return jnp.stack([losses.code_distributions(forward(params, x)[1]) for x in (batch.real, batch.input)])

    def loss(params: Params, batch: Batch, whole: jax.Array | None) -> tuple[jax.Array, Metrics]:
        output, codes = forward(params, batch.input)
        reconstruction = losses.reconstruction_loss(output, batch.target, config.loss, rainy=batch.input)
        if config.stage == "teacher":
            return reconstruction, {"loss": reconstruction}
        alignment = jnp.zeros(())
        if batch.real is not None:
            own = jnp.stack([losses.code_distributions(c) for c in (forward(params, batch.real)[1], codes)])
            # L_DA is not a mean over crops. Its value is taken at the global batch's distributions and its
            # gradient through this share of them, so the mean of the shares' gradients is the exact gradient.
            whole = jax.lax.pmean(jax.lax.stop_gradient(own), AXIS) if whole is None else whole
            alignment = losses.alignment_loss(*(whole + (own - jax.lax.stop_gradient(own))))
        total = losses.student_loss(reconstruction, alignment, config.loss)
        return total, {"loss": total, "reconstruction": reconstruction, "alignment": alignment}

    return loss, distributions


def make_step(config: Config, execution: Execution) -> Callable[[State, Batch], tuple[State, Metrics]]:
    """One optimiser update from a device's share of the batch, under the mapped axis `AXIS`."""
    loss, distributions = make_loss(config, execution)
    count = execution.micro_batches
    # Optax's MultiSteps runs the optimiser that it wraps on every micro-batch, so it only gets to average.
    accumulator, transform = optax.MultiSteps(optax.identity(), count), optimizer(config)

    def gradients(params: Params, batch: Batch) -> tuple[Params, Metrics]:
        if count == 1:
            return jax.grad(loss, has_aux=True)(params, batch, None)
        parts, whole = jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch), None
        if batch.real is not None:
            whole = jax.lax.pmean(jax.lax.map(lambda part: distributions(params, part), parts).mean(0), AXIS)

        def add(carry: Any, part: Batch) -> tuple[Any, Metrics]:
            grads, metrics = jax.grad(loss, has_aux=True)(params, part, whole)
            return accumulator.update(grads, carry[1]), metrics

        (mean, _), metrics = jax.lax.scan(add, (jax.tree.map(jnp.zeros_like, params), accumulator.init(params)), parts)
        return mean, jax.tree.map(jnp.mean, metrics)

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        grads, metrics = jax.lax.pmean(gradients(state.params, batch), AXIS)
        updates, optimizer_state = transform.update(grads, state.optimizer, state.params)
        params: Any = optax.apply_updates(state.params, updates)
        average: Any = state.average
        if average is not None:
            decay = jnp.minimum(config.train.average, state.step / (state.step + 10))
            average = optax.incremental_update(params, average, 1 - decay)
        metrics |= {"gradient_norm": optax.tree.norm(grads), "lr": jnp.asarray(schedule(config)(state.step))}
        return State(state.step + 1, params, optimizer_state, average), metrics

    return step
