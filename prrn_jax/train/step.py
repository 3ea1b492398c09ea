"""The training step, as one device sees it: the gradient of its crops, and the update."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from prrn_jax.datasets.loader import Batch
from prrn_jax.model.functional import Params, prrn
from prrn_jax.model.kernels import PLAIN, Kernels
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
    kernels: Kernels = PLAIN


def initial_state(config: Config, params: Params) -> State:
    def build(params: Params) -> State:
        return State(jnp.int32(0), params, optimizer(config).init(params), params if config.train.average else None)

    return jax.device_get(jax.jit(build)(params))


def make_loss(config: Config, execution: Execution) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The loss of one micro-batch, and the function that gives its (real, synthetic) code distributions."""

    def forward(params: Params, images: jax.Array) -> Any:
        return prrn(config.model).bind(params, execution.kernels)(images, dtype=execution.dtype, remat=execution.remat)

    def distributions(params: Params, batch: Batch) -> jax.Array:
        codes = (forward(params, images)[1] for images in (batch.real, batch.input))
        return jnp.stack([losses.code_distributions(c, batch.weight) for c in codes])

    def loss(params: Params, batch: Batch, overall: jax.Array | None) -> tuple[jax.Array, Metrics]:
        output, codes = forward(params, batch.input)
        reconstruction = losses.reconstruction_loss(
            output, batch.target, config.loss, rainy=batch.input, crop_weights=batch.weight
        )
        if config.stage == "teacher":
            return reconstruction, {"loss": reconstruction}
        alignment = jnp.zeros(())
        if batch.real is not None:
            real_codes = forward(params, batch.real)[1]
            own = jnp.stack([losses.code_distributions(c, batch.weight) for c in (real_codes, codes)])
            # L_DA is not a mean over crops. Its value is taken at the global batch's distributions and its
            # gradient through this share of them, so the mean of the shares' gradients is the exact gradient.
            overall = jax.lax.pmean(jax.lax.stop_gradient(own), AXIS) if overall is None else overall
            alignment = losses.alignment_loss(*(overall + (own - jax.lax.stop_gradient(own))))
        total = losses.student_loss(reconstruction, alignment, config.loss)
        return total, {"loss": total, "reconstruction": reconstruction, "alignment": alignment}

    return loss, distributions


def make_gradients(config: Config, execution: Execution) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Two functions of the parameters and a device's share of the batch, which go through it in micro-batches.

    The first gives the share's code distributions. The second also takes their mean over all devices, and gives the
    gradient and the losses.
    """
    loss, micro_distributions = make_loss(config, execution)
    count = execution.micro_batches
    # Optax's MultiSteps runs the optimiser that it wraps on every micro-batch, so it only gets to average.
    accumulator = optax.MultiSteps(optax.identity(), count)

    def micro_batches(batch: Batch) -> Batch:
        return jax.tree.map(lambda x: x.reshape(count, -1, *x.shape[1:]), batch)

    def distributions(params: Params, batch: Batch) -> jax.Array:
        return jax.lax.map(lambda part: micro_distributions(params, part), micro_batches(batch)).mean(0)

    def gradients(params: Params, batch: Batch, overall: jax.Array | None) -> tuple[Params, Metrics]:
        if count == 1:
            return jax.grad(loss, has_aux=True)(params, batch, overall)

        def add(carry: Any, part: Batch) -> tuple[Any, Metrics]:
            grads, metrics = jax.grad(loss, has_aux=True)(params, part, overall)
            return accumulator.update(grads, carry[1]), metrics

        start = jax.tree.map(jnp.zeros_like, params), accumulator.init(params)
        (mean, _), metrics = jax.lax.scan(add, start, micro_batches(batch))
        return mean, jax.tree.map(jnp.mean, metrics)

    return distributions, gradients


def make_update(config: Config) -> Callable[[State, Params, jax.Array], tuple[State, Metrics]]:
    """The optimiser's update of all the parameters or of some, given their gradient and the norm of that of all."""
    transform = optax.with_extra_args_support(optimizer(config))

    def update(state: State, grads: Params, norm: jax.Array) -> tuple[State, Metrics]:
        updates, optimizer_state = transform.update(grads, state.optimizer, state.params, norm=norm)
        params: Any = optax.apply_updates(state.params, updates)
        average: Any = state.average
        if average is not None:
            decay = jnp.minimum(config.train.average, state.step / (state.step + 10))
            average = optax.incremental_update(params, average, 1 - decay)
        metrics = {"gradient_norm": norm, "lr": jnp.asarray(schedule(config)(state.step))}
        return State(state.step + 1, params, optimizer_state, average), metrics

    return update


def make_step(config: Config, execution: Execution) -> Callable[[State, Batch], tuple[State, Metrics]]:
    """A whole step from a device's share of the batch, under the mapped axis `AXIS`."""
    (distributions, gradients), update = make_gradients(config, execution), make_update(config)

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        overall = None  # with one micro-batch, the loss finds them on its way
        if batch.real is not None and execution.micro_batches > 1:
            overall = jax.lax.pmean(distributions(state.params, batch), AXIS)
        grads, batch_losses = jax.lax.pmean(gradients(state.params, batch, overall), AXIS)
        state, metrics = update(state, grads, optax.tree.norm(grads))
        return state, batch_losses | metrics

    return step
