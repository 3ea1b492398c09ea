"""PSNR and SSIM in JAX, for losses and validation. Pictures are (..., h, w, c) in [0, 1]."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Images = Float[Array, "*b h w c"]
WINDOW, SIGMA = 11, 1.5
C1, C2 = 1e-4, 9e-4


def gaussian_window(size: int, sigma: float) -> np.ndarray:
    """Weights along one axis, which sum to 1."""
    weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
    return weights / weights.sum()


def _band(side: int) -> np.ndarray:
    """The blur as a matrix, with a row for each place where the window fits."""
    rows = side - WINDOW + 1
    band = sum(weight * np.eye(rows, side, k) for k, weight in enumerate(gaussian_window(WINDOW, SIGMA)))
    return np.asarray(band, np.float32)


def _check(a: Images, b: Images) -> None:
    if a.shape != b.shape or a.ndim < 3:
        raise ValueError(f"Expected two arrays (..., h, w, c) of one shape, not {a.shape} and {b.shape}.")


def mse(a: Images, b: Images) -> Float[Array, "*b"]:
    """Each picture's mean squared error."""
    _check(a, b)
    return jnp.mean((a - b) ** 2, axis=(-3, -2, -1))


def psnr(a: Images, b: Images) -> Float[Array, "*b"]:
    """Each picture's peak signal-to-noise ratio in dB; infinite for equal ones."""
    return -10 * jnp.log10(mse(a, b))


def ssim_map(x: Any, y: Any, blur: Callable[[Any], Any]) -> Any:
    """The fraction of eq. 8 at each place, for NumPy or JAX planes; `blur` takes local means."""
    x, y = x - 0.5, y - 0.5  # keeps the variances, which are differences of squares, accurate in float32
    mean_x, mean_y = blur(x), blur(y)
    covariance = blur(x * y) - mean_x * mean_y
    variances = blur(x * x + y * y) - mean_x**2 - mean_y**2
    mean_x, mean_y = mean_x + 0.5, mean_y + 0.5
    return (2 * mean_x * mean_y + C1) * (2 * covariance + C2) / ((mean_x**2 + mean_y**2 + C1) * (variances + C2))


def ssim(a: Images, b: Images) -> Float[Array, "*b"]:
    """Structural similarity (eq. 8) under a Gaussian window, averaged over places and channels."""
    _check(a, b)
    height, width = a.shape[-3:-1]
    if min(height, width) < WINDOW:
        raise ValueError(f"SSIM needs at least {WINDOW}x{WINDOW} pixels, not {width}x{height}.")

    def blur(planes: Array) -> Array:
        # Two banded products, many times faster on a CPU than a depthwise convolution. The result is transposed.
        across = jnp.matmul(planes, _band(width).T, precision="highest")
        return jnp.matmul(across.swapaxes(-1, -2), _band(height).T, precision="highest")

    x, y = (jnp.moveaxis(image.astype(jnp.float32), -1, -3) for image in (a, b))
    return ssim_map(x, y, blur).mean((-3, -2, -1))
