"""The learning rate and the optimisers."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from prrn_jax.model.functional import Params
from prrn_jax.train.config import Config


def multi_step_lr(rate: float, milestones: Sequence[int], decay: float) -> optax.Schedule:
    """PyTorch's MultiStepLR: the rate is multiplied by `decay` once each milestone's updates are done."""
    return optax.piecewise_constant_schedule(rate, {at: decay ** list(milestones).count(at) for at in milestones})


def schedule(config: Config) -> optax.Schedule:
    """The rate after `count` updates: MultiStepLR, within an optional warm-up and cool-down."""
    train = config.train
    stepped = multi_step_lr(train.learning_rate, config.milestones, train.decay)

    def rate(count: jax.typing.ArrayLike) -> jax.Array:
        done = jnp.asarray(count)
        rising = jnp.minimum((done + 1) / max(train.warmup, 1), 1)
        falling = jnp.minimum((config.steps - done) / max(train.cooldown * config.steps, 1), 1)
        return stepped(done) * rising * falling

    return rate


def orthogonalise(update: jax.Array) -> jax.Array:
    """Muon's five Newton-Schulz steps (Jordan et al. 2024), which bring a kernel's singular values near 1.

    They run on the small Gram matrix: a third of the arithmetic of `optax.contrib.muon` for a 3x3 kernel.
    """
    matrix = update.reshape(-1, update.shape[-1])
    wide = matrix.shape[0] < matrix.shape[1]
    tall = matrix.T if wide else matrix
    with jax.default_matmul_precision("highest"):
        tall = tall / (jnp.linalg.norm(tall) + 1e-12)
        gram = tall.T @ tall
        identity = product = jnp.eye(len(gram))
        for _ in range(5):
            factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
            product, gram = product @ factor, factor @ gram @ factor
        tall = (tall @ product) * 0.2 * len(tall) ** 0.5  # the size of an Adam update, so that one rate serves both
    return (tall.T if wide else tall).reshape(update.shape)


def _hidden_kernels(params: Params) -> dict[str, bool]:
    return {name: name.endswith("kernel") and not name.startswith(("shallow", "output")) for name in params}


def optimizer(config: Config) -> optax.GradientTransformation:
    """Adam with default settings, as in the paper; or Muon for the hidden kernels and Adam for the rest."""
    direction = optax.scale_by_adam()
    if config.train.optimizer == "muon":
        muon = optax.chain(optax.trace(0.95, nesterov=True), optax.stateless_with_tree_map(lambda g, _: orthogonalise(g)))
        rules = {"muon": muon, "adam": optax.scale_by_adam(b2=0.99)}

        def labels(params: Params) -> dict[str, str]:
            return {name: "muon" if hidden else "adam" for name, hidden in _hidden_kernels(params).items()}

        direction = optax.chain(optax.clip_by_global_norm(config.loss.fidelity if config.stage == "student" else 1.0),
                                optax.partition(rules, labels))
    return optax.chain(
        direction,
        optax.add_decayed_weights(config.train.weight_decay, _hidden_kernels),
        optax.scale_by_learning_rate(schedule(config)),
    )
