"""Deraining arrays and PIL images."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.infer import cascade, whole
from prrn_jax.infer.dehaze import Steadier, lift_haze_in_blocks
from prrn_jax.infer.tiled import LARGE, InTiles
from prrn_jax.infer.workers import Worker, inference_kernels, worker_count
from prrn_jax.media import pixels as px
from prrn_jax.media.kinds import ImageT, changed
from prrn_jax.model.network import Network, Params
from prrn_jax.model.user_network import user_network
from prrn_jax.weights import ATMOSPHERE, DROPS, JUDGE, STREAKS, Weights, load_weights, locate

_STRIP = 256  # rows that are converted at once


class Derainer:
    """A loaded model. Call it on pictures, or use `apply` inside JAX transformations."""

    def __init__(self, weights: Weights, own: Sequence[Network] = (), *, sides: list[int] | None = None) -> None:
        names = [STREAKS, *(name for name in (DROPS, JUDGE) if name in weights.parts)]
        self.weights, self.networks = weights, {name: weights.network(name, own) for name in names}
        self._workers = {name: Worker(self.networks[name], weights.parts[name].params) for name in names}
        self.params = {name: worker.params for name, worker in self._workers.items()}
        self._sides = sides
        self._whole = jax.jit(lambda params, x: whole.on_pictures(self.networks, params, inference_kernels(), x))

    def check_dehaze(self, dehaze: float) -> None:
        """Refuse a strength that can't be had."""
        if not 0 <= dehaze <= 1:
            raise UserError(f"dehaze must be between 0 and 1, not {dehaze}.")
        if dehaze and ATMOSPHERE not in self.weights.parts:
            raise UserError("These weights have no atmosphere network. Leave out dehaze, or use the shipped weights.")

    @cached_property
    def _atmosphere(self) -> tuple[Network, Params]:
        return self.weights.network(ATMOSPHERE), self.weights.parts[ATMOSPHERE].params

    def apply(self, images: jax.typing.ArrayLike, *, dehaze: float = 0.0) -> jax.Array:
        """The pure function, untiled: float RGB of shape (..., h, w, 3) in [0, 1], to the same."""
        self.check_dehaze(dehaze)
        array = jnp.asarray(images)
        if array.ndim < 3 or array.shape[-1] != 3 or not jnp.issubdtype(array.dtype, jnp.floating):
            raise UserError(f"Expected float RGB of shape (..., h, w, 3), not {array.dtype} of shape {array.shape}.")
        result = self._whole(self.params, array.reshape(-1, *array.shape[-3:]).astype(jnp.float32))
        if dehaze:
            network, params = self._atmosphere
            result = jnp.clip(network.bind(params)(result, dehaze), 0, 1)
        return result.reshape(array.shape).astype(array.dtype)

    def _without_rain(self, pixels: np.ndarray, *, only: bool) -> np.ndarray:
        colours = px.colour_channels(pixels)
        given = pixels[..., :colours]
        found = cascade.derained(given, InTiles(self._workers, only, self._sides), self.networks)
        result = np.array(pixels, order="C")
        for top in range(0, len(result), _STRIP) if found is not given else ():
            strip = px.to_float(found[top : top + _STRIP])
            strip = strip if colours == 3 else strip.mean(-1, keepdims=True)
            result[top : top + _STRIP, :, :colours] = px.from_float(strip, result.dtype)
        return result

    def _each_without_rain(self, pictures: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Small pictures go side by side. A large one has the cores, and the memory, to itself."""
        running: deque[Future[np.ndarray]] = deque()
        with ThreadPoolExecutor(worker_count() + 1) as pool:
            for pixels in pictures:
                large = pixels[..., 0].size > LARGE
                if not large:
                    running.append(pool.submit(self._without_rain, pixels, only=False))
                while len(running) > (0 if large else worker_count()):
                    yield running.popleft().result()
                if large:
                    yield self._without_rain(pixels, only=True)
            yield from (future.result() for future in running)

    def each(
        self,
        pictures: Iterable[np.ndarray],
        *,
        dehaze: float = 0.0,
        steadier: Steadier | None = None,
        only: bool = False,
    ) -> Iterator[np.ndarray]:
        """Derain (h, w, c) arrays in order, reading ahead to keep the cores busy. `only` says there is just one."""
        self.check_dehaze(dehaze)
        results = map(partial(self._without_rain, only=True), pictures) if only else self._each_without_rain(pictures)
        for result in results:
            if dehaze:
                lift_haze_in_blocks(*self._atmosphere, result[..., : px.colour_channels(result)], dehaze, steadier)
            yield result

    def __call__(self, image: ImageT, *, dehaze: float = 0.0, steadier: Steadier | None = None) -> ImageT:
        """The picture without its rain, of the same kind, shape and type. A video's frames share one `steadier`."""
        return changed(image, lambda pixels: next(self.each([pixels], dehaze=dehaze, steadier=steadier, only=True)))


@lru_cache(4)
def _load(file: Path, version: tuple[int, ...], own: tuple[Network, ...]) -> Derainer:
    derainer = Derainer(load_weights(file), own)
    if own and own[0] not in derainer.networks.values():
        raise UserError(
            f"{file} does not hold weights of {own[0].kind.__name__}. Give its --weights, or leave out --network."
        )
    return derainer


def load(weights: str | Path | None = None, *, network: str | type | None = None) -> Derainer:
    """Load a weights file or a run's folder; by default, the shipped weights.

    The weights of your own network also need that `network`: its class, or "FILE.py:CLASS".
    """
    file = locate(weights).absolute()
    status = file.stat()
    own = () if network is None else (user_network(network),)
    return _load(file, (status.st_ino, status.st_mtime_ns, status.st_size), own)


def derain(
    image: ImageT, weights: str | Path | None = None, *, dehaze: float = 0.0, network: str | type | None = None
) -> ImageT:
    """Remove the rain from a uint8, uint16 or float array (grey, RGB or RGBA) or a PIL image.

    `dehaze`, from 0 to 1, also lifts the rain's haze. The result has the input's kind, shape and type.
    """
    return load(weights, network=network)(image, dehaze=dehaze)
