"""Deraining arrays and PIL images."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.infer.dehaze import Steadier, lift_haze_in_blocks
from prrn_jax.infer.tiling import Span, tile_sides, tiles
from prrn_jax.infer.workers import Workers
from prrn_jax.media import pixels as px
from prrn_jax.media.kinds import ImageT, changed
from prrn_jax.model.network import Network, Params
from prrn_jax.model.user_network import require_true_halo, user_network
from prrn_jax.runtime import release_freed_memory
from prrn_jax.weights import ATMOSPHERE, STREAKS, Weights, load_weights, locate
from prrn_jax.weights.parts import require_finite

_LARGE_TILE = 10**6  # pixels


class _Running(NamedTuple):
    """A tile that a worker has been given."""

    result: np.ndarray  # of the whole picture
    rows: Span
    columns: Span
    output: jax.Array
    last: bool  # of its picture

    def finish(self) -> "_Running":
        """Wait for the output, and put it in its place."""
        colours = px.colour_channels(self.result)
        kept = require_finite(np.asarray(self.output)[0, self.rows.kept, self.columns.kept])
        kept = kept if colours == 3 else kept.mean(-1, keepdims=True)
        self.result[self.rows.keep, self.columns.keep, :colours] = px.from_float(kept, self.result.dtype)
        return self


def _canvas(pixels: np.ndarray, rows: Span, columns: Span) -> np.ndarray:
    """A tile as a batch of one float RGB picture."""
    tile = pixels[rows.start :, columns.start :, : px.colour_channels(pixels)][: rows.size, : columns.size]
    tile = np.pad(tile, ((0, rows.size - tile.shape[0]), (0, columns.size - tile.shape[1]), (0, 0)), "edge")
    return np.broadcast_to(px.to_float(tile), (1, rows.size, columns.size, 3))


class Derainer:
    """A loaded model. Call it on pictures, or use `apply` inside JAX transformations."""

    def __init__(self, weights: Weights, own: Sequence[Network] = (), *, sides: list[int] | None = None) -> None:
        self.weights, self.network = weights, weights.network(STREAKS, own)
        self._sides = sides or tile_sides(self.network)
        self._workers = Workers(self.network, weights.parts[STREAKS].params)
        self._halo_is_checked = weights.parts[STREAKS].user_class is None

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
        result = self._workers.untiled(array.reshape(-1, *array.shape[-3:]).astype(jnp.float32))
        if dehaze:
            network, params = self._atmosphere
            result = jnp.clip(network.bind(params)(result, dehaze), 0, 1)
        return result.reshape(array.shape).astype(array.dtype)

    def _started(self, pictures: Iterable[np.ndarray], *, only: bool) -> Iterator[_Running]:
        for pixels in pictures:
            result, idle = np.array(pixels, order="C"), self._workers.count if only else 1
            places = tiles(pixels.shape[:2], self.network, self._sides, workers=idle)
            if len(places) > 1 and not self._halo_is_checked:
                require_true_halo(self.network, self.weights.parts[STREAKS].params)
                self._halo_is_checked = True
            for number, (rows, columns) in enumerate(places, 1):
                extent = np.array([rows.extent, columns.extent], np.int32)
                output = self._workers.start(_canvas(pixels, rows, columns), extent, alone=only and len(places) == 1)
                yield _Running(result, rows, columns, output, last=number == len(places))

    def _finished(self, started: Iterator[_Running]) -> Iterator[_Running]:
        """A worker has its next tile waiting, unless the tile is large: it would take its memory too soon."""
        running: deque[_Running] = deque()
        finished: list[_Running] = []
        for tile in started:
            running.append(tile)
            yield from finished  # only now, so that the workers are busy while the caller is
            finished, large = [], tile.rows.size * tile.columns.size > _LARGE_TILE
            while len(running) >= self._workers.count * (1 if large else 2):
                finished.append(running.popleft().finish())
            if large:
                release_freed_memory()
        yield from itertools.chain(finished, (tile.finish() for tile in running))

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
        for tile in self._finished(self._started(pictures, only=only)):
            if tile.last:
                if dehaze:
                    colours = tile.result[..., : px.colour_channels(tile.result)]
                    lift_haze_in_blocks(*self._atmosphere, colours, dehaze, steadier)
                yield tile.result

    def __call__(self, image: ImageT, *, dehaze: float = 0.0, steadier: Steadier | None = None) -> ImageT:
        """The picture without its rain, of the same kind, shape and type. A video's frames share one `steadier`."""
        return changed(image, lambda pixels: next(self.each([pixels], dehaze=dehaze, steadier=steadier, only=True)))


@lru_cache(4)
def _load(file: Path, version: tuple[int, ...], own: tuple[Network, ...]) -> Derainer:
    derainer = Derainer(load_weights(file), own)
    if own and derainer.network not in own:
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
