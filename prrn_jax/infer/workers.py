"""Running networks on tiles: on an accelerator, or a tile to a core."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any

import jax
import numpy as np

from prrn_jax.cores import Program, core_devices, cpu_alone
from prrn_jax.infer.whole import network_output
from prrn_jax.model.kernels import Kernels
from prrn_jax.model.network import Network, Params
from prrn_jax.model.steering import STEERING_SIZE
from prrn_jax.model.user_network import USER, require_true_halo
from prrn_jax.runtime import cores
from prrn_jax.threads import Item, Result

LARGE = 3 * 10**6  # pixels, from which memory counts
_SMALL_TILE = 512 * 512  # pixels up to which starting soon counts for more than running fast
_MAX_WORKERS = 2  # each holds a tile's features, and a photo of 24 megapixels is to fit in 2 GiB
_NO_STEERING = np.zeros((1, STEERING_SIZE), np.float32)
_jitted = jax.jit(network_output, static_argnums=(0, 1))
_setting_up = threading.Lock()


def inference_kernels(*, winograd: bool = False) -> Kernels:
    """Those that suit JAX's default backend."""
    return Kernels(winograd, "in pieces" if jax.default_backend() == "cpu" else "at once")


def worker_count() -> int:
    """How many tiles run at once."""
    return min(cores(), _MAX_WORKERS) if cpu_alone() else 1


def area(pixels: np.ndarray) -> int:
    """A picture's pixels."""
    return pixels.shape[0] * pixels.shape[1]


def side_by_side(
    function: Callable[[Item, bool], Result], items: Iterable[Item], area_of: Callable[[Item], int]
) -> Iterator[Result]:
    """The results in order. Small pictures run at once; a large one runs alone, and is told so."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(worker_count() + 1) as pool:
        for item in items:
            large = area_of(item) > LARGE
            if not large:
                running.append(pool.submit(function, item, False))
            while len(running) > (0 if large else worker_count()):
                yield running.popleft().result()
            if large:
                yield function(item, True)
        yield from (future.result() for future in running)


@cache
def _idle_devices(count: int) -> queue.SimpleQueue[Any]:
    devices: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for device in core_devices(count):
        devices.put(device)
    return devices


@lru_cache(32)  # each takes up to 80 MB
def _program(network: Network, kernels: Kernels, canvas: tuple[int, ...], count: int) -> Program:
    like = network.abstract_params, jax.ShapeDtypeStruct(canvas, np.float32), np.zeros(2, np.int32), _NO_STEERING
    return Program(partial(network_output, network, kernels), core_devices(count), *like)


class Worker:
    """A network with its weights. Any thread may give it a tile, which waits for an idle device."""

    def __init__(self, network: Network, params: Params) -> None:
        self.network, self.params = network, {name: np.asarray(value, np.float32) for name, value in params.items()}
        self._params_on = cache(partial(jax.device_put, self.params))
        self._halo_is_sure = not network.architecture.startswith(USER)

    def check_halo(self) -> None:
        """Before a user's network first runs on tiles, refuse it if they would show seams."""
        if not self._halo_is_sure:
            require_true_halo(self.network, self.params)
            self._halo_is_sure = True

    def __call__(self, canvas: np.ndarray, extent: np.ndarray, steering: Any, *, alone: bool) -> Any:
        """The network's output as NumPy arrays. A tile that is `alone` gets all the cores."""
        steering = _NO_STEERING if steering is None else np.asarray(steering, np.float32)
        if not cpu_alone():
            return jax.device_get(
                _jitted(self.network, inference_kernels(), self._params_on(), canvas, extent, steering)
            )
        count = 1 if alone else worker_count()
        # Winograd's strips are too small for more than two cores to share.
        winograd = canvas[..., 0].size > _SMALL_TILE and cores() < 3 * count
        with _setting_up:
            program = _program(self.network, inference_kernels(winograd=winograd), canvas.shape, count)
            idle = _idle_devices(count)
        device = idle.get()
        try:
            return jax.device_get(program(device, self._params_on(device), canvas, extent, steering))
        finally:
            idle.put(device)
