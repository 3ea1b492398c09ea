"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of the gradients' covariances.

A kernel is taken as taps x inputs x outputs, with a basis for each axis, so all the matrices are small. Their
products ask for full float32, which an accelerator would otherwise round to fewer bits.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

B1, B2 = 0.95, 0.99
REFRESH = 20  # steps


class SoapState(NamedTuple):
    """What SOAP keeps between steps."""

    step: Any
    momentum: Any
    power: Any  # Adam's second moment, in the eigenbasis
    covariances: Any  # for each parameter, a matrix for each axis; none if it is not a kernel
    bases: Any


def _tensor(x: jax.Array) -> jax.Array:
    """A kernel with its taps on one axis; a 1x1 kernel is just a matrix."""
    if x.ndim != 4:
        return x
    return x[0, 0] if x.shape[:2] == (1, 1) else x.reshape(-1, *x.shape[2:])


def _rotate(x: jax.Array, bases: list[jax.Array], *, back: bool = False) -> jax.Array:
    for basis in bases:  # each product moves its axis to the end
        x = jnp.tensordot(x, basis, (0, int(back)), precision="highest")
    return x


def _covariance(x: jax.Array, axis: int) -> jax.Array:
    others = [other for other in range(x.ndim) if other != axis]
    return jnp.tensordot(x, x, (others, others), precision="highest")


def _eigenbasis(covariance: jax.Array, last: jax.Array) -> jax.Array:
    """The `last` one stays where the solver fails, as a GPU's can on a matrix of low rank."""
    basis = jnp.linalg.eigh(covariance / (jnp.trace(covariance) + 1e-30) + 1e-9 * jnp.eye(len(covariance)))[1]
    return jnp.where(jnp.isfinite(basis).all(), basis, last)


def scale_by_soap(b1: float = B1, b2: float = B2, refresh: int = REFRESH) -> optax.GradientTransformation:
    """The bases are computed again at each of the first steps, and then every `refresh` steps."""

    def init(params: Any) -> SoapState:
        bases = jax.tree.map(lambda x: [jnp.eye(side) for side in _tensor(x).shape] if x.ndim == 4 else [], params)
        zeros = jax.tree.map(lambda x: jnp.zeros_like(_tensor(x)), params)
        return SoapState(jnp.int32(0), zeros, zeros, optax.tree.zeros_like(bases), bases)

    def update(updates: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        step, grads = state.step + 1, jax.tree.map(_tensor, updates)
        latest = jax.tree.map(lambda g, old: [_covariance(g, axis) for axis in range(len(old))], grads, state.bases)
        covariances = optax.tree.update_moment(latest, state.covariances, b2, 1)
        due = (step % refresh == 0) | (step < refresh // 2)
        bases = jax.lax.cond(due, lambda: jax.tree.map(_eigenbasis, covariances, state.bases), lambda: state.bases)
        momentum = optax.tree.update_moment(grads, state.momentum, b1, 1)
        power = optax.tree.update_moment(jax.tree.map(_rotate, grads, bases), state.power, b2, 2)

        def direction(like: jax.Array, mean: jax.Array, square: jax.Array, basis: list[jax.Array]) -> jax.Array:
            scaled = _rotate(mean, basis) / (1 - b1**step) / (jnp.sqrt(square / (1 - b2**step)) + 1e-12)
            # Just after the basis turns, `square` can be far too small along a new axis.
            return _rotate(jnp.clip(scaled, -1, 1), basis, back=True).reshape(like.shape)

        return jax.tree.map(direction, updates, momentum, power, bases), SoapState(
            step, momentum, power, covariances, bases
        )

    return optax.GradientTransformation(init, update)  # type: ignore[arg-type]
