"""HEIC, through pillow-heif's own interface: its plugin would cut 10 bits to 8."""

import io
from typing import Any

import numpy as np

from prrn_jax.errors import import_extra
from prrn_jax.media.formats.common import quality_like, require_one_picture, usual_blocks
from prrn_jax.media.picture import Note, Picture

_COLOUR = ("nclx_profile", "content_light_level", "mastering_display_colour_volume", "ambient_viewing_environment",
           "nominal_diffuse_white_luminance")  # fmt: skip
_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_LOSSLESS = -1


def library() -> Any:
    """pillow-heif, or the advice to install it."""
    return import_extra("pillow_heif", extra="heic", purpose="HEIC")


def is_heic(data: bytes) -> bool:
    """By a file's first bytes."""
    return data[4:8] == b"ftyp" and data[8:12] in _BRANDS and b"avif" not in data[16:40]


def read(data: bytes) -> Picture:
    """The library turns the picture upright, and its EXIF then says so."""
    file = library().open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
    require_one_picture(file.size, len(file))
    info = file.info
    library().set_orientation(info)
    pixels, code = np.atleast_3d(np.array(file)), info.get("nclx_profile") or {}
    if file.premultiplied_alpha:
        top = np.iinfo(pixels.dtype).max
        pixels[..., :-1] = np.minimum(np.rint(pixels[..., :-1] * (top / np.maximum(pixels[..., -1:], 1))), top)
    unusual = not info.get("icc_profile") and (
        code.get("color_primaries", 1) > 6 or code.get("transfer_characteristics", 1) > 15
    )
    held = {"its gain map or mattes": info.get("aux"), "its depth map": info.get("depth_images")}
    return Picture(
        pixels,
        exif=info.get("exif"),
        profile=info.get("icc_profile"),
        xmp=info.get("xmp"),
        format="HEIF",
        lossy_size=None if code.get("matrix_coefficients") == 0 else len(data),
        own={key: info[key] for key in (*_COLOUR, "chroma", "metadata") if info.get(key)},
        own_names=("its colour code",) if unusual else (),
        lost=tuple(name for name, there in held.items() if there),
    )


def _bytes_of(pixels: np.ndarray, **options: Any) -> bytes:
    mode = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[pixels.shape[-1]] + (";16" if pixels.itemsize == 2 else "")
    image = library().from_bytes(mode.replace("L;", "I;"), pixels.shape[1::-1], pixels.tobytes())
    image.save(file := io.BytesIO(), enc_params={"preset": "faster"}, **options)
    return file.getvalue()


def encoded(pixels: np.ndarray, picture: Picture, quality: int | None, note: Note) -> bytes:
    """16 bits are written as 10."""
    own = picture.own_in("HEIF")
    options = {"chroma": 444} | (own or {})
    if quality is None and picture.lossy_size:
        quality = quality_like(
            picture, pixels, lambda sample, level: _bytes_of(sample, quality=level, chroma=options["chroma"])
        )
    elif quality is None and own is not None:
        quality, options["matrix_coefficients"] = _LOSSLESS, 0
    return _bytes_of(pixels, quality=quality or 92, **options, **usual_blocks(picture))
