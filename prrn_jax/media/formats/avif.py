"""AVIF. Pillow has only 8 bits, so OpenCV takes more."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from prrn_jax.errors import UserError
from prrn_jax.media import pixels as px
from prrn_jax.media.exif import EXIF_HEAD, Tag, Tags
from prrn_jax.media.formats.common import quality_like, saved, swap_red_and_blue, usual_blocks
from prrn_jax.media.picture import Note, Picture

_COLOUR_CODE = re.compile(rb"(?<=colrnclx).{4}", re.DOTALL)  # its primaries and transfer curve
_SPEED = 8


class Own(NamedTuple):
    """Of an AVIF file."""

    bits: int
    full_chroma: bool
    colour_code: bytes | None


class _Verbatim(Image.Exif):
    """Pillow's writer would take a block apart to find its orientation, and damage it in putting it together."""

    def __init__(self, block: bytes) -> None:
        super().__init__()
        self.load(block)
        self._block = block

    def __bool__(self) -> bool:
        return True

    def tobytes(self, offset: int = 8) -> bytes:
        return self._block


def _whole_exif(picture: Picture, data: bytes) -> bytes | None:
    """Pillow's reader does that damage too, where EXIF's orientation is not the file's own."""
    if not picture.exif or picture.exif.removeprefix(EXIF_HEAD) in data:
        return picture.exif
    _, kinds, blocks = cv2.imdecodeWithMetadata(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    found = dict(zip(np.ravel(kinds).tolist(), blocks, strict=True)).get(cv2.IMAGE_METADATA_EXIF)
    tags = Tags.of(None if found is None else found.tobytes())
    tags.directory[ExifTags.Base.Orientation] = Tag(picture.orientation)
    return tags.as_exif()


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """With all its bits, and the colour code that neither library passes on."""
    head = data.partition(b"mdat")[0]
    flags, code = head.partition(b"av1C")[2][2], _COLOUR_CODE.search(head)
    own, pixels = (
        Own(12 if flags & 0x20 else 10 if flags & 0x40 else 8, not flags & 0x08, code and code[0]),
        picture.pixels,
    )
    if own.bits > 8:
        decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if decoded is None or decoded.shape[:2] != pixels.shape[:2]:
            raise UserError(f"its {own.bits}-bit data can't be decoded")
        pixels = px.from_float(swap_red_and_blue(np.atleast_3d(decoded)) / np.float32(2**own.bits - 1), np.uint16)
    unusual = code and not picture.profile and (code[0][1] > 6 or code[0][3] > 15)
    return replace(
        picture,
        pixels=pixels,
        exif=_whole_exif(picture, data),
        lossy_size=len(data),
        own=own,
        own_names=("its colour code",) if unusual else (),
        lost=("its gain map",) if b"tmap" in head else (),
    )


def _bytes_of(pixels: np.ndarray, quality: int, own: Own, picture: Picture) -> bytes:
    if pixels.dtype == np.uint8:
        kept = usual_blocks(picture) | ({"exif": _Verbatim(picture.exif)} if picture.exif else {})
        return saved(
            pixels, "AVIF", quality=quality, speed=_SPEED, subsampling="4:4:4" if own.full_chroma else "4:2:0", **kept
        )
    blocks = {
        cv2.IMAGE_METADATA_EXIF: (picture.exif or b"").removeprefix(EXIF_HEAD),
        cv2.IMAGE_METADATA_ICCP: picture.profile,
        cv2.IMAGE_METADATA_XMP: picture.xmp,
    }
    given = {kind: np.frombuffer(block, np.uint8) for kind, block in blocks.items() if block}
    bits = max(own.bits, 10)
    levels = np.rint(px.to_float(swap_red_and_blue(pixels)) * (2**bits - 1)).astype(np.uint16)
    settings = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, quality, cv2.IMWRITE_AVIF_SPEED, _SPEED]
    return cv2.imencodeWithMetadata(".avif", levels, list(given), list(given.values()), settings)[1].tobytes()


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """16 bits are written as 10, or as 12 if the source had those."""
    own = picture.own_in("AVIF") or Own(8, True, None)
    if quality is None and picture.lossy_size:
        quality = quality_like(picture, pixels, lambda sample, level: _bytes_of(sample, level, own, Picture(sample)))
    head, mark, body = _bytes_of(pixels, quality or 92, own, picture).partition(b"mdat")
    return (_COLOUR_CODE.sub(lambda _: own.colour_code, head, 1) if own.colour_code else head) + mark + body  # type: ignore[arg-type,return-value]
