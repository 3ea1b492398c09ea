"""Reading and writing picture files, with everything that makes them look as they do.

Pillow does the work, except for 16-bit colour, which it would cut to 8 bits.
"""

import io
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, PngImagePlugin, UnidentifiedImageError

from prrn_jax.errors import UserError, import_extra
from prrn_jax.media import pixels as px
from prrn_jax.media.files import IMAGE_FORMATS, MAX_PIXELS
from prrn_jax.media.writing import atomic

_Tag = ExifTags.Base
# TIFF tags that describe how one file's pixels are laid out, and so can't go with other pixels.
_LAYOUT_TAGS = (*range(254, 267), 273, *range(277, 282), 284, 317, *range(320, 326), 330, *range(338, 342), 347,
                *range(529, 533), _Tag.InterColorProfile, 37724)  # fmt: skip
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "PNG": {"compress_level": 3},
    "WEBP": {"lossless": True, "exact": True, "method": 1, "quality": 30},
    "HEIF": {"quality": 92, "chroma": 444},
}


class UnreadableError(UserError):
    """A file that is no usable picture. A batch names it and goes on."""


@dataclass(frozen=True)
class Picture:
    """Upright pixels (h, w, 1 to 4 channels; uint8 or uint16) and what their file said about them."""

    pixels: np.ndarray
    orientation: int = 1  # how the file stores them
    exif: bytes | None = None
    profile: bytes | None = None
    info: dict[Any, Any] = field(default_factory=dict)


def _format_of(path: Path) -> str | None:
    kind = IMAGE_FORMATS.get(path.suffix.lower())
    if kind == "HEIF":
        import_extra("pillow_heif", extra="heic", purpose="HEIC").register_heif_opener()
    return kind


def _exif_bytes(image: Image.Image) -> bytes | None:
    exif = image.getexif()
    if image.format != "TIFF":
        return image.info.get("exif") or (exif.tobytes() if exif else None)
    portable = Image.Exif()
    for tag in set(exif) - set(_LAYOUT_TAGS):
        portable[tag] = exif.get_ifd(tag) if tag in (_Tag.ExifOffset, _Tag.GPSInfo) else exif[tag]
    return portable.tobytes()


def _decode(path: Path) -> Picture:
    _format_of(path)
    Image.init()
    formats = sorted(set(IMAGE_FORMATS.values()) & set(Image.OPEN))
    # Given a path, Pillow maps an uncompressed TIFF into memory and scrambles it if it is stored sideways.
    with path.open("rb") as file, Image.open(file, formats=formats) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.format not in ("MPO", "HEIF") and getattr(image, "n_frames", 1) > 1:
            raise UserError("it has several frames or pages; save them as separate pictures")
        deep = image.mode in ("RGB", "RGBA") and any(re.search(";16[BLN]", str(tile.args)) for tile in image.tile)
        tags = image.getexif()
        if (
            image.format == "TIFF"
            and tags.get(_Tag.PlanarConfiguration) == 2
            and np.max(tags.get(_Tag.BitsPerSample, 8)) > 8
        ):
            raise UserError("its 16-bit channels are stored as separate planes; save it interleaved")
        exif, orientation = _exif_bytes(image), tags.get(_Tag.Orientation, 1)
        pixels, profile = px.from_pil(image)
        if deep:
            decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            if decoded is None:
                raise UserError("its 16-bit data is damaged")
            pixels = decoded[..., [2, 1, 0, 3][: decoded.shape[-1]]]
        if image.format != "TIFF":  # both libraries turn a TIFF upright themselves
            pixels = px.upright(pixels, orientation)
        return Picture(pixels, orientation, exif, profile, dict(image.info))


def read_picture(path: Path) -> Picture:
    """Read a picture, or raise `UnreadableError` with the cause."""
    try:
        return _decode(path)
    except Image.DecompressionBombError:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))  # the commands raise Pillow's own
        cause = f"it has more than {limit // 10**6} megapixels; shrink or split it"
    except UnidentifiedImageError:
        cause = "it is damaged, or not a JPEG, PNG, WebP, TIFF, BMP or HEIC picture"
    except (
        OSError,
        ValueError,
        SyntaxError,
        EOFError,
        RuntimeError,
        struct.error,
        ImageCms.PyCMSError,
    ) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
    raise UnreadableError(f"Can't read {path}: {cause}.")


def read_rgb(path: Path) -> np.ndarray:
    """A picture as upright 8-bit RGB."""
    return px.to_rgb8(read_picture(path).pixels)


def _write_tiff(path: Path, pixels: np.ndarray, picture: Picture) -> None:
    """An uncompressed TIFF is an EXIF block that points at raw pixels; no library here writes 16 bits with tags."""
    height, width, channels = pixels.shape
    tags = Image.Exif()
    tags.load(picture.exif or b"")
    tags.endian = "<"
    tags.update({
        _Tag.ImageWidth: width, _Tag.ImageLength: height, _Tag.SamplesPerPixel: channels,
        _Tag.BitsPerSample: (8 * pixels.itemsize,) * channels, _Tag.Compression: 1,
        _Tag.PhotometricInterpretation: 2 if channels > 2 else 1,
        _Tag.RowsPerStrip: height, _Tag.StripByteCounts: pixels.nbytes,
        _Tag.StripOffsets: 0,  # Pillow moves it past the tags
    })  # fmt: skip
    if channels in (2, 4):
        tags[_Tag.ExtraSamples] = 2
    if picture.profile:
        tags[_Tag.InterColorProfile] = picture.profile
    with path.open("wb") as file:
        file.write(tags.tobytes().removeprefix(b"Exif\0\0"))
        file.write(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("<")).data)


def _write_deep_png(path: Path, pixels: np.ndarray, picture: Picture) -> None:
    entries = {
        cv2.IMAGE_METADATA_EXIF: (picture.exif or b"").removeprefix(b"Exif\0\0"),
        cv2.IMAGE_METADATA_ICCP: picture.profile if picture.profile and picture.profile[16:19] == b"RGB" else b"",
    }
    kept = {kind: np.frombuffer(data, np.uint8) for kind, data in entries.items() if data}
    bgr = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
    path.write_bytes(cv2.imencodeWithMetadata(".png", bgr, list(kept), list(kept.values()))[1])


def _png_colour_chunks(info: dict[str, Any]) -> PngImagePlugin.PngInfo:
    chunks = PngImagePlugin.PngInfo()
    for name, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks.add(name, np.rint(np.multiply(info[key], 1e5)).astype(">u4").tobytes())
    if "srgb" in info:
        chunks.add(b"sRGB", bytes([info["srgb"]]))
    return chunks


def write_picture(path: Path, picture: Picture, *, overwrite: bool = False) -> None:
    """Write atomically, in the format that the suffix names."""
    kind = _format_of(path)
    if kind is None:
        raise UserError(f"Can't write {path}: end its name in .jpg, .png, .webp, .tif, .bmp or .heic.")
    pixels = picture.pixels if kind == "BMP" else px.as_stored(picture.pixels, picture.orientation)
    colours = px.colour_channels(pixels)
    if kind == "JPEG" and pixels.shape[-1] > colours:
        if pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
            raise UserError(f"Can't write {path}: {kind} would lose the transparency. Write a .png instead.")
        pixels = pixels[..., :colours]
    if kind not in ("PNG", "TIFF") and pixels.dtype != np.uint8:
        pixels = px.from_float(px.to_float(pixels))
    with atomic(path, overwrite=overwrite) as partial:
        if kind == "TIFF":
            _write_tiff(partial, pixels, picture)
        elif kind == "BMP" and pixels.shape[-1] > colours:  # Pillow's header would not declare the alpha
            partial.write_bytes(cv2.imencode(".bmp", pixels[..., [2, 1, 0, 3] if colours == 3 else [0, 0, 0, 1]])[1])
        elif pixels.dtype == np.uint16 and colours == 3:
            _write_deep_png(partial, pixels, picture)
        else:
            kept = {
                "exif": picture.exif,
                "icc_profile": picture.profile,
                "pnginfo": _png_colour_chunks(picture.info),
            }
            kept |= {key: picture.info.get(key) for key in ("dpi", "xmp", "nclx_profile")}
            options = {key: value for key, value in kept.items() if value} | _SAVE_OPTIONS.get(kind, {})
            encoded = io.BytesIO()  # given a file, Pillow misses a write that a full disk cuts short
            px.to_pil(pixels).save(encoded, kind, **options)
            partial.write_bytes(encoded.getbuffer())


def encode_png(rgb: np.ndarray, *, compress: bool = True) -> bytes:
    """8-bit RGB as PNG bytes. Uncompressed, they are read six times as fast."""
    plain = [cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", rgb[..., ::-1], [] if compress else plain)[1].tobytes()


def shrunk_size(size: tuple[int, ...], max_side: int) -> tuple[int, int]:
    """The height and width that `shrink` gives."""
    factor = min(max_side / max(size), 1)
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def shrink(array: np.ndarray, max_side: int) -> np.ndarray:
    """Reduce so that no side exceeds `max_side`."""
    size = shrunk_size(array.shape[:2], max_side)
    return array if size == array.shape[:2] else cv2.resize(array, size[::-1], interpolation=cv2.INTER_AREA)
