"""PNG. The chunks that don't depend on the pixels' values go along as they are."""

import io
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from PIL import PngImagePlugin

from prrn_jax.errors import UserError
from prrn_jax.media.exif import EXIF_HEAD
from prrn_jax.media.formats.common import saved, swap_red_and_blue
from prrn_jax.media.picture import Note, Picture

_AFTER_HEADER = 33  # bytes
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_COLOUR = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_XMP, _IPTC, _EXIF = "XML:com.adobe.xmp", "Raw profile type iptc", "Raw profile type exif"
_WRITTEN_ANEW = (b"eXIf", b"iCCP", _XMP.encode(), _EXIF.encode())
_INCH = 0.0254


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    file = io.BytesIO(data)
    file.seek(8)
    stream = PngImagePlugin.ChunkStream(file)
    while file.tell() + 12 <= len(data):
        name, start, length = stream.read()
        if name == b"IEND":
            return
        yield name, b"" if name == b"IDAT" else data[start : start + length]
        file.seek(start + length + 4)


def _goes_along(name: bytes, body: bytes) -> bool:
    """A name that ends in a small letter says that the chunk is safe to copy."""
    anew = name in _WRITTEN_ANEW or (name in _TEXT and body.startswith(_WRITTEN_ANEW))
    return not anew and (name in (*_COLOUR, b"tIME") or name[3:].islower())


def _unusual_colour(info: dict[str, Any], chunks: dict[bytes, bytes]) -> bool:
    if b"cICP" in chunks:
        return chunks[b"cICP"][:2] != bytes([1, 13])
    return not ({"srgb", "icc_profile"} & info.keys()) and abs(info.get("gamma", 0.4545) - 0.4545) > 0.01


def _iptc(text: str) -> bytes | None:
    """From hexadecimal lines under a name and a length. Some writers wrap it as a resource of Photoshop's."""
    try:
        block = bytes.fromhex("".join(text.split()[2:]))
    except ValueError:
        return None
    return block[block.find(b"\x1c") :] if b"\x1c" in block else None


def completed(picture: Picture, image: Any, data: bytes) -> Picture:
    """Pillow would cut 16-bit colour to 8 bits."""
    chunks, pixels = list(_chunks(data)), picture.pixels
    if data[24] == 16 and pixels.dtype == np.uint8:
        decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if decoded is None:
            raise UserError("its 16-bit data is damaged")
        pixels = swap_red_and_blue(np.atleast_3d(decoded))
    others = sorted(
        key for key in image.text if key not in (_XMP, _IPTC, _EXIF, "Comment") and not key.startswith("date:")
    )
    held = {
        f"its text ({', '.join(others)})": others,
        "its gamma or colour code": _unusual_colour(image.info, dict(chunks)),
    }
    return replace(
        picture,
        pixels=pixels,
        iptc=_iptc(image.text.get(_IPTC, "")),
        comments=(image.text["Comment"].encode(),) if "Comment" in image.text else (),
        own=[chunk for chunk in chunks if _goes_along(*chunk)],
        own_names=tuple(name for name, there in held.items() if there),
        lost=("its signed content credentials",) if b"caBX" in dict(chunks) else (),
    )


def _new_chunks(picture: Picture, channels: int) -> list[tuple[bytes, bytes]]:
    info, own = PngImagePlugin.PngInfo(), picture.own_in("PNG")
    if picture.profile and (picture.profile[16:19] == b"RGB") == (channels > 2):
        info.add(b"iCCP", b"ICC Profile\0\0" + zlib.compress(picture.profile))
    if picture.exif:
        info.add(b"eXIf", picture.exif.removeprefix(EXIF_HEAD))
    if picture.xmp:
        info.add_itxt(_XMP, picture.xmp)
    if own is None:
        for comment in picture.comments:
            info.add_text("Comment", comment.rstrip(b"\0").decode(errors="replace"))
        if picture.iptc:
            info.add_text(_IPTC, f"\niptc\n{len(picture.iptc):8}\n{picture.iptc.hex()}\n", zip=True)
        if picture.dpi:
            info.add(b"pHYs", np.rint(np.divide(picture.dpi, _INCH)).astype(">u4").tobytes() + b"\1")
    return [chunk[:2] for chunk in info.chunks] + (own or [])


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """Lossless, whatever the `quality`."""
    if pixels.shape[-1] == 2 and pixels.dtype == np.uint8:
        bare = saved(pixels, "PNG", compress_level=3)
    else:
        bare = cv2.imencode(".png", swap_red_and_blue(pixels), [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()
    file = io.BytesIO()
    for name, body in _new_chunks(picture, pixels.shape[-1]):
        PngImagePlugin.putchunk(file, name, body)
    return bare[:_AFTER_HEADER] + file.getvalue() + bare[_AFTER_HEADER:]
