"""Deraining arrays and PIL images."""

from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from PIL import ExifTags, Image

from prrn_jax.errors import UserError
from prrn_jax.infer.dehaze import Steadier, dehaze_in_place, dehazed
from prrn_jax.infer.tiling import spans, tile_sides
from prrn_jax.infer.weights import Weights, load_weights, locate, require_finite
from prrn_jax.media import pixels as px
from prrn_jax.model.functional import Params, prrn
from prrn_jax.model.shape import ModelShape

ImageT = TypeVar("ImageT", np.ndarray, jax.Array, Image.Image)
_OVERFLOW = 1e3  # times white: clipping would pass off such an output as a black or white picture


@jax.jit(static_argnames="shape")
def _network(shape: ModelShape, params: Params, images: jax.Array, extent: jax.Array | None = None) -> jax.Array:
    # A GPU's default TF32 would let tiles and the whole picture round differently.
    with jax.default_matmul_precision("highest" if jax.default_backend() != "cpu" else None):
        output = prrn(shape).bind(params)(images, extent=extent)[0]
    return jnp.where(jnp.abs(output) < _OVERFLOW, jnp.clip(output, 0, 1), jnp.nan)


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
        with jax.ensure_compile_time_eval():
            self._params = jax.device_put(weights.params)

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
        result = _network(self.weights.shape, self._params, array.reshape(-1, *array.shape[-3:]).astype(jnp.float32))
        if dehaze:
            result = jnp.clip(dehazed(air, result, dehaze), 0, 1)
        return result.reshape(array.shape).astype(array.dtype)

    def _derain(self, pixels: np.ndarray, dehaze: float, steadier: Steadier | None) -> np.ndarray:
        air, shape, colours = self.check_dehaze(dehaze), self.weights.shape, px.colour_channels(pixels)
        result = np.array(pixels, order="C")
        for rows in spans(pixels.shape[0], shape, self._sides):
            for columns in spans(pixels.shape[1], shape, self._sides):
                tile = pixels[rows.start :, columns.start :, :colours][: rows.size, : columns.size]
                tile = np.pad(tile, ((0, rows.size - tile.shape[0]), (0, columns.size - tile.shape[1]), (0, 0)), "edge")
                canvas = np.broadcast_to(px.to_float(tile), (1, rows.size, columns.size, 3))
                output = _network(shape, self._params, canvas, np.array([rows.extent, columns.extent], np.int32))
                kept = require_finite(np.asarray(output)[0, rows.kept, columns.kept])
                kept = kept if colours == 3 else kept.mean(-1, keepdims=True)
                result[rows.keep, columns.keep, :colours] = px.from_float(kept, pixels.dtype)
        if dehaze:
            dehaze_in_place(air, result[..., :colours], dehaze, steadier)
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
