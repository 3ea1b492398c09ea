"""CPU devices that each have cores of their own.

The devices of JAX's CPU backend share one pool of threads, so each waits for the others at every operation. Here each
device is a backend by itself, whose threads keep to its cores.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable
from jax.sharding import SingleDeviceSharding
from jaxlib import xla_client

from prrn_jax.model.kernels import CPU_COMPILER_OPTIONS


def cpu_alone() -> bool:
    """Whether JAX computes on this machine's CPU and nowhere else."""
    return jax.default_backend() == "cpu" and jax.process_count() == 1


def _new_device(index: int, count: int) -> Any:
    if hasattr(os, "sched_setaffinity"):  # of this thread, from which the backend's own take theirs and their number
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, np.array_split(allowed, min(count, len(allowed)))[index % len(allowed)].tolist())
    backend: Any = xla_client.make_cpu_client(num_devices=1)
    return backend.local_devices()[0]


@cache
def core_devices(count: int) -> tuple[Any, ...]:
    """`count` devices that divide the process's cores among them."""
    devices = [jax.devices("cpu")[0]]
    for index in range(count if count > 1 else 0):
        with ThreadPoolExecutor(1) as thread:
            devices.append(thread.submit(_new_device, index, count).result())
    return tuple(devices[-count:])


class Program:
    """A function compiled once for arguments like these, which then runs on any of the devices without blocking."""

    def __init__(
        self, function: Callable[..., Any], devices: Sequence[Any], *like: Any, donate: Sequence[int] = ()
    ) -> None:
        jitted = jax.jit(function, donate_argnums=donate, compiler_options=CPU_COMPILER_OPTIONS)

        def compile_for(device: Any) -> Any:
            sharding = SingleDeviceSharding(device)
            shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like)
            return jitted.lower(*shapes).compile()

        def copy_for(device: Any) -> Any:
            # The cache on disk now has the program. One that came from there would not survive being serialised.
            if jax.config.values["jax_compilation_cache_dir"]:
                return compile_for(device)
            code, inputs, outputs = serialize_executable.serialize(self.compiled)
            return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])

        self.compiled = compile_for(devices[0])
        self._copies = {devices[0]: self.compiled} | {device: copy_for(device) for device in devices[1:]}

    def __call__(self, device: Any, *arguments: Any) -> Any:
        """Arguments are NumPy arrays, or arrays on `device`."""
        return self._copies[device](*arguments)
