"""Going between a picture and the same at half its size. Inputs come with a margin, which outputs lack."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from prrn_jax.model.filters import box_sum

Pictures = Float[Array, "b h w c"]
REDUCE_MARGIN = 2  # pixels
CARRY_MARGIN = 3  # pixels of the half-size pictures
_REDUCING = (-1 / 16, 1 / 16, 1 / 2, 1 / 2, 1 / 16, -1 / 16)  # crisper than a mean, so that thin streaks survive
_ENLARGING = (-3 / 128, 29 / 128, 111 / 128, -9 / 128)  # Catmull and Rom's cubic, a quarter of a pixel off centre
_GRAIN = (14 / 255) ** 2  # a variance that is not taken for rain's


def _filtered(x: Pictures, taps: tuple[float, ...], axis: int, *, start: int, count: int) -> Pictures:
    terms = [tap * jax.lax.slice_in_dim(x, start + n, start + n + count, axis=axis) for n, tap in enumerate(taps)]
    return sum(terms[1:], terms[0])


def reduced(x: Pictures) -> Pictures:
    """At half the size."""
    for axis in (1, 2):
        count = x.shape[axis] // 2 - REDUCE_MARGIN
        pairs = x.reshape(*x.shape[:axis], count + REDUCE_MARGIN, 2, *x.shape[axis + 1 :])
        even, odd = (jax.lax.index_in_dim(pairs, n, axis + 1, keepdims=False) for n in (0, 1))
        from_even = _filtered(even, _REDUCING[::2], axis, start=0, count=count)
        x = from_even + _filtered(odd, _REDUCING[1::2], axis, start=0, count=count)
    return jnp.clip(x, 0, 1)


def _enlarged(x: Pictures) -> Pictures:
    for axis in (2, 1):
        count = x.shape[axis] - 2 * CARRY_MARGIN
        first = _filtered(x, _ENLARGING, axis, start=CARRY_MARGIN - 2, count=count)
        second = _filtered(x, _ENLARGING[::-1], axis, start=CARRY_MARGIN - 1, count=count)
        x = jnp.stack([first, second], axis + 1).reshape(*x.shape[:axis], 2 * count, *x.shape[axis + 1 :])
    return x


def _contrast_gain(before: Pictures, after: Pictures) -> Pictures:
    """By how much the local contrast has grown: 0 where nothing changed, and near -1 where a thing has gone."""
    level, change = before.mean(-1, keepdims=True), (after - before).mean(-1, keepdims=True)
    sums = box_sum(jnp.concatenate([level, change, level * level, level * change], -1), 1, outside="constant") / 9
    mean, mean_change, square, product = (sums[..., n : n + 1] for n in range(4))
    return jnp.clip((product - mean * mean_change) / (square - mean * mean + _GRAIN), -1, 1)


def carried_up(fine: Pictures, before: Pictures, after: Pictures) -> Pictures:
    """`fine` with the change that its half-size version has undergone.

    Its finer detail and grain stay. They fade only with the edge of a streak or drop that has gone.
    """
    detail = fine - _enlarged(before)
    return jnp.clip(fine + _enlarged(after - before) + detail * _enlarged(_contrast_gain(before, after)), 0, 1)
