"""Convolutions that ignore what lies outside the picture."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool
from numpy.random import Generator

from prrn_jax.model import winograd
from prrn_jax.model.kernels import Tunable
from prrn_jax.model.winograd import Features

# Which features belong to the picture, when it sits in the corner of a larger canvas. None: all.
Inside = Bool[Array, "h w"] | None


class Conv(Tunable):
    """A square convolution with zero padding, computed in its input's precision."""

    def __init__(self, inputs: int, outputs: int, size: int, *, gain: float = 1.0, rng: Generator) -> None:
        # Drawn by NumPy: JAX would compile a generator for each shape, which takes half a minute on a CPU.
        bound = gain * (3 / (inputs * size**2)) ** 0.5
        self.kernel = nnx.Param(rng.uniform(-bound, bound, (size, size, inputs, outputs)).astype(np.float32))
        self.bias = nnx.Param(np.zeros(outputs, np.float32))

    def __call__(self, x: Features, inside: Inside = None) -> Features:
        """Features of the same height and width. What is not `inside` counts as padding."""
        kernel, bias = self.kernel[...].astype(x.dtype), self.bias[...].astype(x.dtype)
        if len(kernel) == 1:
            return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0] + bias).reshape(*x.shape[:-1], -1)
        if inside is not None:
            x = jnp.where(inside[..., None], x, 0)
        tiled = not (x.shape[1] % winograd.TILE or x.shape[2] % winograd.TILE)
        repays = max(kernel.shape[2:]) >= 32 or (len(kernel) > 3 and min(kernel.shape[2:]) >= 8)  # its compilation
        if self.kernels.winograd and tiled and repays and x.dtype == jnp.float32:
            return winograd.convolve(x, kernel) + bias
        return winograd.direct(x, kernel) + bias
