"""The kinds of picture that the Python functions take and give back: arrays of NumPy or JAX, and PIL images."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from PIL import ExifTags, Image

from prrn_jax.errors import UserError
from prrn_jax.media import pixels as px

ImageT = TypeVar("ImageT", np.ndarray, jax.Array, Image.Image)
Change = Callable[[np.ndarray], np.ndarray]


def checked(image: np.ndarray) -> np.ndarray:
    """The array as (h, w, c), unless it is no picture."""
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


def _changed_pil(image: Image.Image, change: Change) -> Image.Image:
    pixels, profile = px.from_pil(image)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    result = px.to_pil(px.as_stored(change(px.upright(pixels, orientation)), orientation))
    result.info = {key: value for key, value in image.info.items() if key not in ("icc_profile", "transparency")}
    if profile:
        result.info["icc_profile"] = profile
    if orientation != 1:
        result.info["exif"] = image.getexif().tobytes()
    return result


def changed(image: ImageT, change: Change) -> ImageT:
    """A picture of the same kind, shape and type, whose upright (h, w, c) pixels have gone through `change`."""
    if isinstance(image, Image.Image):
        return _changed_pil(image, change)
    if not isinstance(image, np.ndarray | jax.Array):
        raise TypeError(f"Expected a NumPy or JAX array or a PIL image, not {type(image).__name__}.")
    result: Any = change(checked(np.asarray(image))).reshape(image.shape)
    return result if isinstance(image, np.ndarray) else jnp.asarray(result)  # type: ignore[return-value]
