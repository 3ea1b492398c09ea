"""The learning rate and the optimisers."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from prrn_jax.model.network import Params
from prrn_jax.train.config import Train
from prrn_jax.train.soap import scale_by_soap


def multi_step_lr(rate: float, milestones: Sequence[int], decay: float) -> optax.Schedule:
    """PyTorch's MultiStepLR: the rate is multiplied by `decay` once each milestone's updates are done."""
    return optax.piecewise_constant_schedule(rate, {at: decay ** list(milestones).count(at) for at in milestones})


def schedule(train: Train) -> optax.Schedule:
    """The rate after `count` updates: MultiStepLR, within an optional warm-up and cool-down."""
    stepped = multi_step_lr(train.learning_rate, train.milestone_steps, train.decay)

    def rate(count: jax.typing.ArrayLike) -> jax.Array:
        done = jnp.asarray(count)
        rising = jnp.minimum((done + 1) / max(train.warmup, 1), 1)
        falling = jnp.minimum((train.total_steps - done) / max(train.cooldown * train.total_steps, 1), 1)
        return stepped(done) * rising * falling

    return rate


def _kernels(params: Params) -> dict[str, bool]:
    return {name: name.endswith("kernel") for name in params}


def _clip_by_given_norm(limit: float) -> optax.GradientTransformationExtraArgs:
    """Optax's `clip_by_global_norm`, for a device that updates only some parameters and is told the `norm` of all."""

    def update(updates: Any, state: Any, params: Any = None, **given: Any) -> tuple[Any, Any]:
        return optax.tree.scale(limit / jnp.maximum(given["norm"], limit), updates), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)


def optimizer(train: Train, *, clip: float) -> optax.GradientTransformation:
    """Adam with default settings, as in the paper, or SOAP on gradients whose norm is clipped to `clip`."""
    direction = optax.scale_by_adam()
    if train.optimizer == "soap":
        direction = optax.chain(_clip_by_given_norm(clip), scale_by_soap())
    return optax.chain(
        direction,
        optax.add_decayed_weights(train.weight_decay, _kernels),
        optax.scale_by_learning_rate(schedule(train)),
    )
