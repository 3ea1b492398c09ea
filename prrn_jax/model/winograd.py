"""Convolution by Winograd's minimal filtering (Lavin and Gray 2016), for CPUs.

A convolution and both its gradients become plain matrix products, which for a 3x3 kernel have a quarter of the
arithmetic. The picture goes through in strips that stay in a core's cache.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from prrn_jax.model.kernels import kept

Features = Float[Array, "b h w c"]
Points = Float[Array, "points tiles c"]
TILE = 4  # side of the square of outputs that is computed at once
_STRIP = 160  # tiles
_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2, -2, 4 / 3, -3 / 4)  # to evaluate at, beside infinity; these round little


class _Transforms(NamedTuple):
    """Toom-Cook matrices, which take one axis of each of these to the points."""

    inputs: np.ndarray
    kernel: np.ndarray
    outputs: np.ndarray


@cache
def _transforms(size: int) -> _Transforms:
    span = TILE + size - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: span - 1], terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(span)).T.round(12), evaluation(size), evaluation(TILE)
    return _Transforms(*(matrix.astype(np.float32) for matrix in matrices))


def _mix(matrix: np.ndarray, parts: Sequence[Array]) -> Array:
    """`matrix @ parts` along a new first axis, written out since the matrix is small and has zeros."""
    rows = [[weight * part for weight, part in zip(row, parts, strict=True) if weight] for row in matrix]
    return jnp.stack([sum(terms[1:], terms[0]) for terms in rows])


def _strips(x: Features) -> Array:
    """The numbers of each strip's rows of tiles, counted through the batch."""
    rows, across = len(x) * x.shape[1] // TILE, x.shape[2] // TILE
    divisors = [n for n in range(1, rows + 1) if rows % n == 0]
    return jnp.arange(rows).reshape(-1, min(divisors, key=lambda n: abs(math.log(n * across / _STRIP))))


def _padded(x: Features, size: int) -> Features:
    reach = size // 2
    return kept(jnp.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0))))


def _input_points(padded: Features, strip: Array, size: int) -> Points:
    """A strip's overlapping tiles, transformed."""
    matrix, channels = _transforms(size).inputs, padded.shape[-1]
    height, width = (side - size + 1 for side in padded.shape[1:3])
    picture, row = jnp.divmod(TILE * strip, height)
    first = picture * padded.shape[1] + row
    lines = padded.reshape(-1, *padded.shape[2:])
    rows = [lines.at[first + n].get(mode="promise_in_bounds", wrap_negative_indices=False) for n in range(len(matrix))]
    down = kept(_mix(matrix, rows))
    across = _mix(matrix, [down[:, :, start : start + width : TILE] for start in range(len(matrix))])
    return kept(across).reshape(len(matrix) ** 2, -1, channels)


def _kernel_points(kernel: Array) -> Float[Array, "points inputs outputs"]:
    matrix = _transforms(len(kernel)).kernel
    flat = kernel.swapaxes(0, 1).reshape(len(kernel) ** 2, -1)
    return jnp.matmul(np.kron(matrix, matrix), flat).reshape(-1, *kernel.shape[2:])


def _from_points(points: Points, size: int, width: int) -> Float[Array, "rows 4 w c"]:
    """A strip of outputs."""
    matrix, channels = _transforms(size).outputs.T, points.shape[-1]
    across = kept(_mix(matrix, list(points.reshape(matrix.shape[1], matrix.shape[1], -1, width // TILE, channels))))
    down = _mix(matrix, list(across.swapaxes(0, 1)))
    return down.transpose(2, 0, 3, 1, 4).reshape(-1, TILE, width, channels)


def _output_points(lines: Float[Array, "rows 4 w c"], size: int) -> Points:
    """The transpose of `_from_points`."""
    matrix = _transforms(size).outputs
    down = kept(_mix(matrix, list(lines.swapaxes(0, 1))))
    across = _mix(matrix, [down[:, :, start::TILE] for start in range(TILE)])
    return kept(across).reshape(len(matrix) ** 2, -1, lines.shape[-1])


def direct(x: Features, kernel: Array) -> Features:
    """XLA's own convolution, with zero padding."""
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


@jax.jit
def _filtered(x: Features, kernel: Array) -> Features:
    size, filters, padded = len(kernel), _kernel_points(kernel), _padded(x, len(kernel))
    strips = jax.lax.map(
        lambda strip: _from_points(_input_points(padded, strip, size) @ filters, size, x.shape[2]), _strips(x)
    )
    return strips.reshape(*x.shape[:3], -1)


@jax.custom_vjp
def convolve(x: Features, kernel: Array) -> Features:
    """The same as `direct`, but faster. Height and width are multiples of `TILE`."""
    # With few channels and no gradient to follow, the gain would not repay the time to compile.
    return _filtered(x, kernel) if max(kernel.shape[2:]) >= 32 else direct(x, kernel)


@jax.jit
def _backward(saved: tuple[Features, Array], cotangent: Features) -> tuple[Features, Array]:
    x, kernel = saved
    size, strips, matrix = len(kernel), _strips(x), _transforms(len(kernel)).kernel
    # The input's gradient is the cotangent under the mirrored kernel, so one transform serves both gradients.
    filters = _kernel_points(kernel[::-1, ::-1].swapaxes(2, 3))
    padded = _padded(cotangent, size)

    def add_strip(total: Array, strip: tuple[Array, Array]) -> tuple[Array, Array]:
        points = _input_points(padded, strip[0], size)
        total += jnp.einsum("pti,pto->pio", _output_points(strip[1], size), points)
        return total, _from_points(points @ filters, size, x.shape[2])

    lines = x.reshape(*strips.shape, TILE, *x.shape[2:])
    total, x_gradient = jax.lax.scan(add_strip, jnp.zeros_like(filters.mT), (strips, lines))
    mirrored = jnp.matmul(np.kron(matrix, matrix).T, total.reshape(len(total), -1))[::-1]
    return x_gradient.reshape(x.shape), mirrored.reshape(kernel.shape).swapaxes(0, 1)


convolve.defvjp(lambda x, kernel: (_filtered(x, kernel), (x, kernel)), _backward)
