"""A small recurrent deraining network, as an example of one that is not ours."""

import jax
import jax.numpy as jnp
from flax import nnx

_WIDTH, _ROUNDS = 32, 3


class Recurrent(nnx.Module):
    """Three rounds of one gated block at half the resolution, each of which refines the last one's estimate."""

    grid, halo = 2, 2 * 4 * _ROUNDS

    def __init__(self, *, rngs: nnx.Rngs) -> None:
        self.read = nnx.Conv(24, _WIDTH, (3, 3), rngs=rngs)
        self.gates = nnx.Conv(2 * _WIDTH, 2 * _WIDTH, (3, 3), rngs=rngs)
        self.refine = nnx.Conv(_WIDTH, _WIDTH, (3, 3), rngs=rngs)
        self.write = nnx.Conv(_WIDTH, 12, (3, 3), kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        """The images without their rain."""
        count, height, width, _ = images.shape
        cells = (images - 0.5).reshape(count, height // 2, 2, width // 2, 6).swapaxes(2, 3)
        estimate = rainy = cells.reshape(count, height // 2, width // 2, 12)
        memory = jnp.zeros((*rainy.shape[:3], _WIDTH))
        for _ in range(_ROUNDS):
            seen = jax.nn.relu(self.read(jnp.concatenate([rainy, estimate], -1)))
            gate, news = jnp.split(self.gates(jnp.concatenate([seen, memory], -1)), 2, -1)
            memory += jax.nn.sigmoid(gate) * (jnp.tanh(news) - memory)
            estimate = rainy + 0.25 * self.write(memory + jax.nn.relu(self.refine(memory)))
        return estimate.reshape(cells.shape).swapaxes(2, 3).reshape(images.shape) + 0.5
