"""Deraining arrays and PIL images."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from PIL import ExifTags, Image

from prrn_jax.errors import UserError
from prrn_jax.infer.dehaze import Steadier, dehaze_in_place, dehazed
from prrn_jax.infer.tiling import Span, tile_sides, tiles
from prrn_jax.infer.weights import Weights, load_weights, locate, require_finite
from prrn_jax.infer.workers import Workers
from prrn_jax.media import pixels as px
from prrn_jax.model.functional import Params
from prrn_jax.runtime import release_freed_memory

ImageT = TypeVar("ImageT", np.ndarray, jax.Array, Image.Image)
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


def _checked(image: np.ndarray) -> np.ndarray:
    """The array as (h, w, c)."""
    if image.ndim not in (2, 3) or 0 in image.shape or (image.ndim == 3 and image.shape[-1] > 4):
        raise UserError(f"Expected a picture of shape (h, w) or (h, w, 1 to 4 channels), not {image.shape}.")
    if jnp.issubdtype(image.dtype.newbyteorder("="), jnp.floating):
        low, high = float(image.min()), float(image.max())
        if np.isnan(low):
            raise UserError("The picture holds NaN. A float picture must lie between 0 and 1.")
        if low < 0 or high > 1:
            raise UserError(f"A float picture must lie between 0 and 1, not {low:g} and {high:g}. Scale or clip it.")
    elif image.dtype.kind != "u" or image.itemsize > 2:
        raise UserError(f"Expected uint8, uint16 or float pixels, not {image.dtype}.")
    return np.atleast_3d(image)


class Derainer:
    """A loaded model. Call it on pictures, or use `apply` inside JAX transformations."""

    def __init__(self, weights: Weights, *, sides: list[int] | None = None) -> None:
        self.weights = weights
        self._sides = sides or tile_sides(weights.shape)
        self._workers = Workers(weights.shape, weights.params)

    def check_dehaze(self, dehaze: float) -> Params:
        """The atmosphere network's weights, or a refusal if this strength can't be had."""
        if not 0 <= dehaze <= 1:
            raise UserError(f"dehaze must be between 0 and 1, not {dehaze}.")
        if dehaze and self.weights.atmosphere is None:
            raise UserError("These weights have no atmosphere network. Leave out dehaze, or use the shipped weights.")
        return self.weights.atmosphere or {}

    def apply(self, images: jax.typing.ArrayLike, *, dehaze: float = 0.0) -> jax.Array:
        """The pure function, untiled: float RGB of shape (..., h, w, 3) in [0, 1], to the same."""
        air, array = self.check_dehaze(dehaze), jnp.asarray(images)
        if array.ndim < 3 or array.shape[-1] != 3 or not jnp.issubdtype(array.dtype, jnp.floating):
            raise UserError(f"Expected float RGB of shape (..., h, w, 3), not {array.dtype} of shape {array.shape}.")
        result = self._workers.whole(array.reshape(-1, *array.shape[-3:]).astype(jnp.float32))
        if dehaze:
            result = jnp.clip(dehazed(air, result, dehaze), 0, 1)
        return result.reshape(array.shape).astype(array.dtype)

    def _started(self, pictures: Iterable[np.ndarray], *, only: bool) -> Iterator[_Running]:
        for pixels in pictures:
            result, idle = np.array(pixels, order="C"), self._workers.count if only else 1
            places = tiles(pixels.shape[:2], self.weights.shape, self._sides, workers=idle)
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
        air = self.check_dehaze(dehaze)
        for tile in self._finished(self._started(pictures, only=only)):
            if tile.last:
                if dehaze:
                    dehaze_in_place(air, tile.result[..., : px.colour_channels(tile.result)], dehaze, steadier)
                yield tile.result

    def _derain(self, pixels: np.ndarray, dehaze: float, steadier: Steadier | None) -> np.ndarray:
        (result,) = self.each([pixels], dehaze=dehaze, steadier=steadier, only=True)
        return result

    def _derain_pil(self, image: Image.Image, dehaze: float, steadier: Steadier | None) -> Image.Image:
        pixels, profile = px.from_pil(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        result = px.to_pil(px.as_stored(self._derain(px.upright(pixels, orientation), dehaze, steadier), orientation))
        result.info = {key: value for key, value in image.info.items() if key not in ("icc_profile", "transparency")}
        if profile:
            result.info["icc_profile"] = profile
        if orientation != 1:
            result.info["exif"] = image.getexif().tobytes()
        return result

    def __call__(self, image: ImageT, *, dehaze: float = 0.0, steadier: Steadier | None = None) -> ImageT:
        """The picture without its rain, of the same kind, shape and type. A video's frames share one `steadier`."""
        if isinstance(image, Image.Image):
            return self._derain_pil(image, dehaze, steadier)
        if not isinstance(image, np.ndarray | jax.Array):
            raise TypeError(f"Expected a NumPy or JAX array or a PIL image, not {type(image).__name__}.")
        result: Any = self._derain(_checked(np.asarray(image)), dehaze, steadier).reshape(image.shape)
        return result if isinstance(image, np.ndarray) else jnp.asarray(result)  # type: ignore[return-value]


@lru_cache(4)
def _load(file: Path, version: tuple[int, ...]) -> Derainer:
    return Derainer(load_weights(file))


def load(weights: str | Path | None = None) -> Derainer:
    """Load a weights file or a run's folder; by default, the shipped weights."""
    file = locate(weights).absolute()
    status = file.stat()
    return _load(file, (status.st_ino, status.st_mtime_ns, status.st_size))


def derain(image: ImageT, weights: str | Path | None = None, *, dehaze: float = 0.0) -> ImageT:
    """Remove the rain from a uint8, uint16 or float array (grey, RGB or RGBA) or a PIL image.

    `dehaze`, from 0 to 1, also lifts the rain's haze. The result has the input's kind, shape and type.
    """
    return load(weights)(image, dehaze=dehaze)
