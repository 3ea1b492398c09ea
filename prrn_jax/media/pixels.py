"""Pixel arrays: bit depths, channels and orientation. Arrays are (h, w, c) with 1 to 4 channels."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageCms

from prrn_jax.errors import UserError

STRIP = 256  # rows of a large picture that are converted to float at once
# EXIF orientation -> (mirror first, then quarter turns anticlockwise) that stands the picture upright.
_ORIENTATIONS = {
    2: (True, 0),
    3: (False, 2),
    4: (True, 2),
    5: (True, 1),
    6: (False, 3),
    7: (True, 3),
    8: (False, 1),
}


def upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels as they are meant to be seen, given their EXIF orientation."""
    mirror, turns = _ORIENTATIONS.get(orientation, (False, 0))
    return np.rot90(stored[:, ::-1] if mirror else stored, turns)


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    mirror, turns = _ORIENTATIONS.get(orientation, (False, 0))
    pixels = np.rot90(pixels, -turns)
    return pixels[:, ::-1] if mirror else pixels


def to_float(pixels: np.ndarray) -> np.ndarray:
    """As float32 in [0, 1]."""
    if pixels.dtype.kind == "u":
        return np.multiply(pixels, np.float32(1 / np.iinfo(pixels.dtype).max), dtype=np.float32)
    return pixels.astype(np.float32, copy=False)


def from_float(pixels: np.ndarray, dtype: np.typing.DTypeLike = np.uint8) -> np.ndarray:
    """From [0, 1] to `dtype`, clipped and rounded."""
    pixels, kind = np.clip(pixels, 0, 1), np.dtype(dtype)
    return (np.rint(pixels * (256**kind.itemsize - 1)) if kind.kind == "u" else pixels).astype(kind)


def eight_bits(pixels: np.ndarray) -> np.ndarray:
    """As uint8."""
    return pixels if pixels.dtype == np.uint8 else from_float(to_float(pixels))


def luminance(rgb: Any) -> Any:
    """BT.601 luma, of a NumPy or JAX array."""
    return 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]


def colour_channels(pixels: np.ndarray) -> int:
    """1 for grey, 3 for RGB; a further channel is alpha."""
    return 1 if pixels.shape[-1] < 3 else 3


def to_rgb8(pixels: np.ndarray) -> np.ndarray:
    """As 8-bit RGB; what is transparent shows white."""
    colours = colour_channels(pixels)
    if pixels.shape[-1] > colours:
        alpha = to_float(pixels[..., colours:])
        pixels = to_float(pixels[..., :colours]) * alpha + (1 - alpha)
    return np.ascontiguousarray(np.broadcast_to(eight_bits(pixels), (*pixels.shape[:2], 3)))


def blended(before: np.ndarray, after: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """`before`, with this share of the way to `after`: one for all, or an (h, w) array of any pixel type."""
    shares, result = np.broadcast_to(share, before.shape[:2])[..., None], np.empty(before.shape, before.dtype)
    for top in range(0, len(before), STRIP):
        rows = slice(top, top + STRIP)
        change = (after[rows].astype(np.float32) - before[rows]) * to_float(shares[rows])
        result[rows] = before[rows] + (np.rint(change) if before.dtype.kind == "u" else change)
    return result if before.dtype.kind == "u" else np.clip(result, 0, 1)


def to_whole_rgb(pixels: np.ndarray) -> np.ndarray:
    """The colours as RGB of 8 bits if they have 8, and otherwise of 16."""
    colours = pixels[..., : colour_channels(pixels)]
    colours = colours if colours.dtype == np.uint8 else from_float(to_float(colours), np.uint16)
    return np.ascontiguousarray(np.broadcast_to(colours, (*pixels.shape[:2], 3)))


def from_pil(image: Image.Image) -> tuple[np.ndarray, bytes | None]:
    """The pixels as grey or RGB that looks the same, and the colour profile that still describes them."""
    profile = image.info.get("icc_profile") or None
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16)[..., None], profile
    if image.mode in ("I", "F"):
        raise UserError("32-bit samples have no fixed range; convert the picture to 8 or 16 bits")
    if image.mode == "CMYK" and profile and profile[16:20] == b"CMYK":
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        image = ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    grey = image.mode in ("1", "L", "LA", "La")
    mode = ("L" if grey else "RGB") + ("A" if image.has_transparency_data else "")
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    return pixels, profile if profile and profile[16:20] in (b"GRAY", b"RGB ") else None


def to_pil(pixels: np.ndarray) -> Image.Image:
    """An image in the mode that the channels and the depth imply."""
    return Image.fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))
