"""Running the network on tiles: on an accelerator, or a tile to a core."""

import itertools
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.cores import Program, core_devices, cpu_alone
from prrn_jax.model.kernels import Kernels
from prrn_jax.model.network import Network, Params
from prrn_jax.runtime import cores

_SMALL_TILE = 512 * 512  # pixels up to which starting soon counts for more than running fast
_MAX_WORKERS = 2  # each holds a tile's features, and a photo of 24 megapixels is to fit in 2 GiB
_OVERFLOW = 1e3  # times white: clipping would pass off such an output as a black or white picture


def _derained(network: Network, kernels: Kernels, params: Params, images: Any, extent: Any = None) -> jax.Array:
    # A GPU's default TF32 would let tiles and the whole picture round differently.
    with jax.default_matmul_precision("highest" if jax.default_backend() != "cpu" else None):
        output = network(params, images, kernels=kernels, extent=extent).images
    return jnp.where(jnp.abs(output) < _OVERFLOW, jnp.clip(output, 0, 1), jnp.nan)


_jitted = jax.jit(_derained, static_argnums=(0, 1))


def _kernels(*, winograd: bool = False) -> Kernels:
    return Kernels(winograd, "in pieces" if jax.default_backend() == "cpu" else "at once")


@lru_cache(64)
def _program(network: Network, kernels: Kernels, canvas: tuple[int, ...], devices: tuple[Any, ...]) -> Program:
    like = network.abstract_params, jax.ShapeDtypeStruct(canvas, np.float32), np.zeros(2, np.int32)
    return Program(partial(_derained, network, kernels), devices, *like)


class Workers:
    """A network's weights on the devices that take its tiles in turn."""

    def __init__(self, network: Network, params: Params) -> None:
        self.count = min(cores(), _MAX_WORKERS) if cpu_alone() else 1
        self._network, self._turns = network, itertools.count()
        with jax.ensure_compile_time_eval():
            self._params = jax.device_put({name: np.asarray(value, np.float32) for name, value in params.items()})
        self._params_on = cache(partial(jax.device_put, jax.device_get(self._params)))

    def untiled(self, images: jax.Array) -> jax.Array:
        """The pure function of a batch. An output that has overflowed is NaN."""
        return _jitted(self._network, _kernels(), self._params, images)

    def start(self, canvas: np.ndarray, extent: np.ndarray, *, alone: bool) -> jax.Array:
        """Set the next worker going on a tile, or all the cores if the tile is `alone`. Reading the result waits."""
        if not cpu_alone():
            return _jitted(self._network, _kernels(), self._params, canvas, extent)
        devices = core_devices(1 if alone else self.count)
        device = devices[next(self._turns) % len(devices)]
        # Winograd's strips are too small for more than two cores to share.
        winograd = canvas[..., 0].size > _SMALL_TILE and cores() < 3 * len(devices)
        program = _program(self._network, _kernels(winograd=winograd), canvas.shape, devices)
        return program(device, self._params_on(device), canvas, extent)
