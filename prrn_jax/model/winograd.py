"""Convolution by Winograd's minimal filtering (Lavin and Gray 2016), for training on CPUs.

XLA's CPU kernel gradient runs at under half the rate of a matrix product. Here a convolution and both its
gradients become plain matrix products, and for a 3x3 kernel those have a quarter of the arithmetic.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Features = Float[Array, "b h w c"]
TILE = 4  # side of the square of outputs that is computed at once
_POINTS = (0, 1, -1, 2, -1 / 2, 1 / 2, -2, 4, -1 / 4)  # where the polynomials are evaluated, beside infinity


@cache
def _transforms(size: int) -> tuple[np.ndarray, ...]:
    """Toom-Cook transforms: of a flattened output tile, of a flattened kernel, and of one axis of an input tile."""
    span = TILE + size - 1

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: span - 1], terms, increasing=True), np.eye(terms)[-1]])

    flat = [np.kron(evaluation(terms), evaluation(terms)) for terms in (TILE, size)]
    return tuple(matrix.astype(np.float32) for matrix in (*flat, np.linalg.inv(evaluation(span)).T))


def _input_tiles(x: Features, size: int) -> Float[Array, "points tiles c"]:
    """The overlapping tiles, transformed one axis at a time."""
    matrix, reach, channels = _transforms(size)[2], size // 2, x.shape[-1]
    x = jnp.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0)))
    for axis in (2, 1):
        starts = x.shape[axis] - len(matrix) + 1
        terms = [
            weights[:, None, None, None, None] * jax.lax.slice_in_dim(x, i, i + starts, TILE, axis)
            for i, weights in enumerate(matrix.T)
        ]
        # Fused, the second pass would compute the first again for each of its terms.
        x = jax.lax.optimization_barrier(sum(terms[1:], terms[0]))
        x = x.reshape(-1, *x.shape[2:])
    return x.reshape(len(matrix) ** 2, -1, channels)


def _filter(tiles: Array, kernel: Array, shape: tuple[int, ...]) -> Features:
    batch, height, width, _ = shape
    size, _, inputs, outputs = kernel.shape
    to_outputs, to_kernel, _ = _transforms(size)
    products = tiles @ (to_kernel @ kernel.reshape(size**2, -1)).reshape(-1, inputs, outputs)
    y = (to_outputs.T @ products.reshape(len(tiles), -1)).reshape(TILE, TILE, batch, height // TILE, -1, outputs)
    return y.transpose(2, 3, 0, 4, 1, 5).reshape(batch, height, width, outputs)


def direct(x: Features, kernel: Array) -> Features:
    """XLA's own convolution, with zero padding."""
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


@jax.custom_vjp
def convolve(x: Features, kernel: Array) -> Features:
    """The same as `direct`, with faster gradients. Height and width are multiples of `TILE`."""
    return direct(x, kernel)


def _forward(x: Features, kernel: Array) -> tuple[Features, tuple[Features, Array]]:
    if min(kernel.shape[2:]) < 48:  # with few channels the transforms cost more than they save
        return direct(x, kernel), (x, kernel)
    return _filter(_input_tiles(x, len(kernel)), kernel, x.shape), (x, kernel)


def _backward(saved: tuple[Features, Array], cotangent: Features) -> tuple[Features, Array]:
    x, kernel = saved
    batch, height, width, inputs = x.shape
    size = len(kernel)
    to_outputs, to_kernel, _ = _transforms(size)
    # The input's gradient is the cotangent under the mirrored kernel, so one transform serves both gradients.
    tiles = _input_tiles(cotangent, size)
    x_tiles = x.reshape(batch, height // TILE, TILE, width // TILE, TILE, inputs).transpose(2, 4, 0, 1, 3, 5)
    x_tiles = (to_outputs @ x_tiles.reshape(TILE**2, -1)).reshape(len(tiles), -1, inputs)
    mirrored = to_kernel.T @ jnp.einsum("pti,pto->pio", x_tiles, tiles).reshape(len(tiles), -1)
    return _filter(tiles, kernel[::-1, ::-1].swapaxes(2, 3), x.shape), mirrored[::-1].reshape(kernel.shape)


convolve.defvjp(_forward, _backward)
