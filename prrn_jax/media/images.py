"""Reading and writing picture files, with everything that they hold. `formats` has what is particular to each."""

import io
import struct
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from prrn_jax.errors import UserError
from prrn_jax.media import metadata
from prrn_jax.media import pixels as px
from prrn_jax.media.files import IMAGE_FORMATS, MAX_PIXELS, RAW_SUFFIXES, WRITTEN_SUFFIXES
from prrn_jax.media.formats import avif, bmp, heic, jpeg, png, tiff, webp
from prrn_jax.media.formats.common import require_one_picture
from prrn_jax.media.picture import Picture
from prrn_jax.media.writing import write_file


class _Format(NamedTuple):
    module: Any
    longest_side: int
    holds: tuple[str, ...]  # of a picture's fields


_USUAL = ("exif", "profile", "xmp")
_FORMATS = {
    "JPEG": _Format(jpeg, 65_500, (*_USUAL, "iptc", "comments")),
    "PNG": _Format(png, 1_000_000, (*_USUAL, "iptc", "comments")),
    "TIFF": _Format(tiff, 2**31, (*_USUAL, "iptc")),
    "WEBP": _Format(webp, 16_383, _USUAL),
    "HEIF": _Format(heic, 16_384, _USUAL),
    "AVIF": _Format(avif, 32_768, _USUAL),
    "BMP": _Format(bmp, 2**31, ()),
}
_FIELD_NAMES = {"exif": "EXIF", "profile": "colour profile", "xmp": "XMP", "iptc": "IPTC", "comments": "comments"}


class UnreadableError(UserError):
    """A file that is no usable picture. A batch names it and goes on."""


def _through_pillow(data: bytes) -> Picture:
    with Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name != "HEIF"]) as image:
        name = str(image.format).replace("MPO", "JPEG")
        if name == "TIFF":
            tiff.seek_the_photo(image, data)
        require_one_picture(image.size, 1 if name in ("JPEG", "TIFF") else getattr(image, "n_frames", 1))
        tags = image.getexif()
        orientation = tags.get(ExifTags.Base.Orientation, 1)
        exif = (
            tiff.portable_exif(image, data)
            if name == "TIFF"
            else image.info.get("exif") or (tags.tobytes() if tags else None)
        )
        xmp: Any = image.info.get("xmp")
        pixels, profile = px.from_pil(image)
        xmp, dpi = xmp or image.info.get("xmp"), image.info.get("dpi")
        dpi = (float(dpi[0]), float(dpi[1])) if dpi and 1 < min(dpi) <= max(dpi) < 2**16 else None
        xmp = xmp.encode() if isinstance(xmp, str) else xmp and bytes(xmp)
        picture = Picture(pixels, orientation, exif, profile, xmp, dpi=dpi, format=name)
        picture = _FORMATS[name].module.completed(picture, image, data)
    # Both libraries turn a TIFF upright themselves.
    return picture if name == "TIFF" else replace(picture, pixels=px.upright(picture.pixels, orientation))


def read_picture(path: Path) -> Picture:
    """Read a picture, or raise `UnreadableError` with the cause."""
    try:
        if path.suffix.lower() in RAW_SUFFIXES:
            raise UserError(tiff.RAW)
        if IMAGE_FORMATS.get(path.suffix.lower()) == "HEIF":
            heic.library()
        data = path.read_bytes()
        return heic.read(data) if heic.is_heic(data) else _through_pillow(data)
    except Image.DecompressionBombError:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))  # the commands raise Pillow's own
        cause = f"it has more than {limit // 10**6} megapixels; shrink or split it"
    except UnidentifiedImageError:
        cause = "it is damaged, or not a JPEG, PNG, WebP, TIFF, BMP, AVIF or HEIC picture"
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, ImageCms.PyCMSError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
    raise UnreadableError(f"Can't read {path}: {cause}.")


def read_rgb(path: Path) -> np.ndarray:
    """A picture as upright 8-bit RGB."""
    return px.to_rgb8(read_picture(path).pixels)


def format_for(path: Path, pixels: np.ndarray, *, width: int = 0) -> str:
    """The format that a file's suffix names, if it can hold these pixels, perhaps at another `width`."""
    name = IMAGE_FORMATS.get(path.suffix.lower())
    if name is None:
        raise UserError(f"Can't write {path}: end its name in {WRITTEN_SUFFIXES}.")
    if name == "HEIF":
        heic.library()
    if max(*pixels.shape[:2], width) > (limit := _FORMATS[name].longest_side):
        raise UserError(f"Can't write {path}: {name} holds at most {limit:,} pixels each way. Write a .png instead.")
    has_alpha = pixels.shape[-1] > px.colour_channels(pixels)
    if name == "JPEG" and has_alpha and pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
        raise UserError(f"Can't write {path}: {name} would lose the transparency. Write a .png instead.")
    return name


def write_picture(
    path: Path, picture: Picture, *, quality: int | None = None, overwrite: bool = False, like: Sequence[Path] = ()
) -> list[str]:
    """Write atomically, in the format that the suffix names, for no more readers than the files `like` have.

    Returns what the picture's own file held that can't go along.
    """
    name = format_for(path, picture.pixels)
    lost = [*picture.lost, *(picture.own_names if name != picture.format else ())]
    holds, stored = _FORMATS[name].holds, px.as_stored(picture.pixels, picture.orientation)
    lost += [f"its {text}" for field, text in _FIELD_NAMES.items() if getattr(picture, field) and field not in holds]
    if picture.exif and "exif" in holds:
        picture = replace(picture, exif=metadata.with_new_thumbnail(picture.exif, stored, lost.append))
    if picture.xmp:
        xmp, own = metadata.without_thumbnails(picture.xmp), picture.own_in("JPEG") if name == "JPEG" else None
        keeps_pointers = own and (own.attached or any(b"/xmp/extension/" in body[:40] for _, body in own.segments))
        picture = replace(picture, xmp=xmp if keeps_pointers else metadata.without_attachments(xmp))
    write_file(
        path, _FORMATS[name].module.encoded(stored, picture, quality, lost.append), overwrite=overwrite, like=like
    )
    return list(dict.fromkeys(lost))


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
