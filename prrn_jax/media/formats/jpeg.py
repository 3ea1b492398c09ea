"""JPEG. Its segments go along as they are, as does what follows the picture: a gain map, a second view or a clip."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import JpegImagePlugin

from prrn_jax.media import metadata
from prrn_jax.media import pixels as px
from prrn_jax.media.exif import EXIF_HEAD
from prrn_jax.media.formats.common import saved
from prrn_jax.media.picture import Note, Picture

_ROOM = 65533  # bytes in a segment
_XMP, _PHOTOSHOP, _SEVERAL = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0", b"MPF\0"
_GAIN_MAP = b"urn:iso:std:iso:ts:21496"
_WRITTEN_ANEW = (b"JFIF", b"JFXX", b"Adobe", b"ICC_PROFILE", b"FPXR", EXIF_HEAD, _XMP, _PHOTOSHOP, _SEVERAL)
_IPTC, _THUMBNAILS = 0x0404, (0x0409, 0x040C)  # among Photoshop's resources
_COARSE = 25  # a mean step of luma, as at quality 78


@dataclass(frozen=True)
class Own:
    """Of a JPEG file."""

    tables: list[list[int]]
    subsampling: int
    segments: list[tuple[str, bytes]]  # that nothing else stands for
    resources: dict[int, bytes]  # Photoshop's
    index: bytes = b""  # the multi-picture segment
    entries: tuple[tuple[int, int], ...] = ()  # the (size, offset) of each picture in it
    attached: bytes = b""
    attached_at: int = 0  # as an offset of the index's


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """The picture ends at the first such mark after its segments, which may hold small pictures of their own."""
    start = 0
    for _, body in image.applist:
        start = data.index(body, start) + len(body)
    end = data.find(b"\xff\xd9", start) + 2
    attached = data[end:] if end > 1 and data[end:].strip(b"\0\xff") else b""
    listed = (
        (getattr(image, "mpinfo", None) or image._getmp() or {}).get(0xB002, [])
        if attached and "mp" in image.info
        else []
    )
    resources = {key: value for key, value in image.info.get("photoshop", {}).items() if isinstance(value, bytes)}
    segments = [(kind, body) for kind, body in image.applist if kind != "COM" and not body.startswith(_WRITTEN_ANEW)]
    signed = [segment for segment in segments if segment[0] == "APP11" and segment[1].startswith(b"JP")]
    own = Own(
        tables=list(image.quantization.values()),
        subsampling=max(JpegImagePlugin.get_sampling(image), 0) if image.mode == "RGB" else 0,
        segments=[segment for segment in segments if segment not in signed],
        resources={key: value for key, value in resources.items() if key not in (_IPTC, *_THUMBNAILS)},
        index=_SEVERAL + image.info["mp"] if listed else b"",
        entries=tuple((entry["Size"], entry["DataOffset"]) for entry in listed),
        attached=attached,
        attached_at=end - data.index(_SEVERAL + image.info["mp"]) - len(_SEVERAL) if listed else 0,
    )
    held = {"its gain map, second picture or motion clip": attached, "its makers' own segments": own.segments}
    return replace(
        picture,
        iptc=resources.get(_IPTC),
        comments=tuple(body for kind, body in image.applist if kind == "COM"),
        dpi=picture.dpi if image.info.get("jfif_unit") else None,  # otherwise Pillow's guess
        lossy_size=end if end > 1 else len(data),
        own=own,
        own_names=tuple(name for name, there in held.items() if there),
        lost=("its signed content credentials",) if signed else (),
    )


def without_attachments(picture: Picture) -> Picture:
    """For pixels that no longer show what a gain map or a clip does."""
    own = picture.own_in("JPEG")
    return replace(picture, own=replace(own, attached=b"", index=b"")) if own else picture


def _segment(kind: str, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, 0xFE if kind == "COM" else 0xE0 + int(kind[3:]), len(body) + 2) + body


def _split(head: bytes, body: bytes) -> list[bytes]:
    return [head + body[at : at + _ROOM - len(head)] for at in range(0, len(body), _ROOM - len(head))]


def _segments(picture: Picture, own: Own | None, note: Note) -> Iterator[tuple[str, bytes]]:
    if picture.exif:
        exif = picture.exif if own else metadata.exif_within(picture.exif, _ROOM, note)
        yield from (("APP1", body) for body in _split(EXIF_HEAD, exif.removeprefix(EXIF_HEAD)))
    if picture.xmp and len(_XMP + picture.xmp) > _ROOM:
        note("its XMP, which is too large")
    elif picture.xmp:
        yield "APP1", _XMP + picture.xmp
    resources = ({_IPTC: picture.iptc} if picture.iptc else {}) | (own.resources if own else {})
    blocks = (struct.pack(">4sHHI", b"8BIM", key, 0, len(x)) + x + b"\0" * (len(x) % 2) for key, x in resources.items())
    yield from (("APP13", body) for body in _split(_PHOTOSHOP, b"".join(blocks)))
    if own:
        yield from (segment for segment in own.segments if own.attached or not segment[1].startswith(_GAIN_MAP))
    yield from (("COM", body) for comment in picture.comments for body in _split(b"", comment))


def _new_index(own: Own, size: int, attached_at: int) -> bytes:
    """The multi-picture segment, for a first picture of this size."""
    order = "<II" if own.index[4:6] == b"II" else ">II"
    moved = [(length, offset and offset + attached_at - own.attached_at) for length, offset in own.entries]
    new = {
        struct.pack(order, *old): struct.pack(order, *entry)
        for old, entry in zip(own.entries, [(size, 0), *moved[1:]], strict=True)
    }
    return re.sub(b"|".join(map(re.escape, new)), lambda found: new[found[0]], own.index)


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """By default with the steps of the picture's own JPEG, or half of them if they would round the change away."""
    own: Own | None = picture.own_in("JPEG")
    options: dict[str, Any] = {"quality": quality or 95, "subsampling": own.subsampling if own else 0}
    if own and not quality:
        divisor = 2 if np.mean(own.tables[0]) > _COARSE else 1
        options |= {"quality": None, "qtables": [[max(step // divisor, 1) for step in table] for table in own.tables]}
    bare = saved(
        px.eight_bits(pixels[..., : px.colour_channels(pixels)]),
        "JPEG",
        dpi=picture.dpi,
        icc_profile=picture.profile,
        **options,
    )
    split = 4 + int.from_bytes(bare[4:6])  # after the JFIF segment
    head, rest = bare[:split] + b"".join(_segment(*segment) for segment in _segments(picture, own, note)), bare[split:]
    if own and own.index:
        size = len(head) + len(_segment("APP2", own.index)) + len(rest)
        head += _segment("APP2", _new_index(own, size, size - len(head) - 4 - len(_SEVERAL)))
    return head + rest + (own.attached if own else b"")
