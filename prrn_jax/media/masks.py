"""A mask that says where to derain."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import jax
import numpy as np
from PIL import Image, ImageOps

from prrn_jax.errors import UserError
from prrn_jax.media import pixels as px
from prrn_jax.media.images import read_picture
from prrn_jax.media.kinds import checked

MaskLike = np.ndarray | jax.Array | Image.Image | str | Path


@dataclass(frozen=True)
class Mask:
    """An upright (h, w) array in a type of pixels: white is all of the change, and black none."""

    shares: np.ndarray
    name: str

    def require_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse a picture of another size."""
        if self.shares.shape != shape[:2]:
            height, width = self.shares.shape
            raise UserError(
                f"{self.name} is {width}x{height}, but the upright picture is {shape[1]}x{shape[0]}. "
                "Draw the mask on the picture as it is shown."
            )


def as_mask(given: MaskLike | None) -> Mask | None:
    """From a picture, its file, or an array of booleans. Colour counts as its grey, and transparency as black."""
    if given is None:
        return None
    if isinstance(given, str | Path):
        pixels, name = read_picture(Path(given)).pixels, f"The mask {given}"
    elif isinstance(given, Image.Image):
        pixels, name = px.from_pil(ImageOps.exif_transpose(given))[0], "The mask"
    else:
        pixels, name = (
            checked(np.asarray(given) * np.uint8(255) if given.dtype == bool else np.asarray(given)),
            "The mask",
        )
    pixels, colours = pixels if pixels.dtype.kind == "u" else px.to_float(pixels), px.colour_channels(pixels)
    shares = pixels[..., 0] if colours == 1 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_RGB2GRAY)
    if pixels.shape[-1] > colours:
        shares = px.from_float(px.to_float(shares) * px.to_float(pixels[..., -1]), shares.dtype)
    return Mask(shares, name)
