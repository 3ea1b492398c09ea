"""TIFF, and the RAW files that look like it."""

import zlib
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, TiffImagePlugin, TiffTags

from prrn_jax.errors import UserError
from prrn_jax.media import pixels as px
from prrn_jax.media.exif import Tag, Tags
from prrn_jax.media.formats.common import require_one_picture, swap_red_and_blue
from prrn_jax.media.picture import Note, Picture

_Tag = ExifTags.Base
_IPTC, _LAYERS = TiffImagePlugin.IPTC_NAA_CHUNK, 37724
# Tags that describe how one file's pixels are laid out, or that `Picture` holds by themselves.
_NOT_EXIF = (*range(254, 267), 273, *range(277, 282), 284, 297, 317, *range(320, 326), 330, *range(338, 342), 347,
             *range(512, 522), *range(529, 533), _Tag.InterColorProfile, _Tag.XMLPacket, _Tag.ImageResources, _IPTC,
             _LAYERS)  # fmt: skip
_DEFLATE = 8
RAW = "it is a camera's RAW file; develop it to a TIFF or JPEG first"


def seek_the_photo(image: Any, data: bytes) -> None:
    """Go to the one page that is not a reduced preview."""
    tags = image.tag_v2
    if (
        _Tag.DNGVersion in tags
        or data[8:10] == b"CR"
        or (tags.get(_Tag.NewSubfileType, 0) & 1 and _Tag.SubIFDs in tags)
    ):
        raise UserError(RAW)
    full = []
    for page in range(image.n_frames):
        image.seek(page)
        full += [] if image.tag_v2.get(_Tag.NewSubfileType, 0) & 1 else [page]
    if not full:
        raise UserError("it is only a preview")
    require_one_picture(image.size, len(full))
    image.seek(full[0])
    if image.tag_v2.get(_Tag.PlanarConfiguration) == 2 and np.max(image.tag_v2.get(_Tag.BitsPerSample, 8)) > 8:
        raise UserError("its 16-bit channels are stored as separate planes; save it interleaved")


def portable_exif(image: Any, data: bytes) -> bytes:
    """The tags that can go with other pixels, as an EXIF block."""
    return Tags.of(data, image.tag_v2.offset, without=_NOT_EXIF).as_exif()


def _deep_pixels(image: Any, data: bytes) -> np.ndarray:
    """Pillow would cut 16-bit colour to 8 bits."""
    _, pages = cv2.imdecodemulti(
        np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED, None, (image.tell(), image.tell() + 1)
    )
    if not pages:
        raise UserError("its 16-bit data is damaged")
    pixels = swap_red_and_blue(pages[0])
    if image.tag_v2.get(_Tag.ExtraSamples) == (1,):  # premultiplied
        pixels[..., :3] = cv2.divide(pixels[..., :3], pixels[..., 3:].repeat(3, -1), scale=65535)
    return pixels[..., : len(image.getbands())]


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """With its IPTC block's very bytes, which most writers declare to be 32-bit numbers."""
    tags = image.tag_v2
    tags.tagtype[_IPTC] = TiffTags.UNDEFINED
    deep = image.mode in ("RGB", "RGBA") and np.max(tags.get(_Tag.BitsPerSample, 8)) == 16
    return replace(
        picture,
        pixels=_deep_pixels(image, data) if deep else picture.pixels,
        iptc=tags.get(_IPTC),
        dpi=picture.dpi if _Tag.XResolution in tags else None,
        own={"compressed": tags.get(_Tag.Compression, 1) != 1},
        lost=("its layers",) if _LAYERS in tags else (),
    )


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """A TIFF is an EXIF block that points at its pixels. No library here writes 16 bits with tags."""
    height, width, channels = pixels.shape
    deflate = (picture.own_in("TIFF") or {"compressed": False})["compressed"]
    samples = np.diff(pixels, axis=1, prepend=pixels.dtype.type(0)) if deflate else pixels
    tags = Tags.of(picture.exif, without=_NOT_EXIF)
    strip = samples.astype(pixels.dtype.newbyteorder(tags.order), copy=False).tobytes()
    strip = zlib.compress(strip, 3) if deflate else strip
    fields = {
        _Tag.ImageWidth: width, _Tag.ImageLength: height, _Tag.SamplesPerPixel: channels,
        _Tag.BitsPerSample: (8 * pixels.itemsize,) * channels, _Tag.Compression: _DEFLATE if deflate else 1,
        _Tag.Predictor: 2 if deflate else None, _Tag.PhotometricInterpretation: 2 if channels > 2 else 1,
        _Tag.RowsPerStrip: height, _Tag.StripByteCounts: len(strip),
        _Tag.StripOffsets: 0,  # Pillow moves it past the tags
        _Tag.ExtraSamples: 2 if channels > px.colour_channels(pixels) else None,
        _Tag.InterColorProfile: picture.profile, _Tag.XMLPacket: picture.xmp,
    }  # fmt: skip
    if picture.dpi and _Tag.XResolution not in tags.directory:
        fields |= {_Tag.XResolution: picture.dpi[0], _Tag.YResolution: picture.dpi[1], _Tag.ResolutionUnit: 2}
    tags.directory.update({key: Tag(value) for key, value in fields.items() if value is not None})
    if picture.iptc:
        tags.directory[_IPTC] = Tag(picture.iptc, TiffTags.UNDEFINED)
    return tags.as_tiff() + strip
