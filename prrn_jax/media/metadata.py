"""Changes to EXIF and XMP that follow from new pixels, or from a file with less room."""

import io
from xml.dom import minidom
from xml.parsers.expat import ExpatError

import numpy as np
from PIL import ExifTags, Image, ImageOps

from prrn_jax.media import pixels as px
from prrn_jax.media.exif import EXIF_HEAD, Tags
from prrn_jax.media.picture import Note

_Tag = ExifTags.Base
_THUMBNAIL_SPACES = ("http://ns.adobe.com/xap/1.0/g/img/",)
# XMP of these namespaces describes a gain map, depth map or motion clip that lies elsewhere in the file.
_ATTACHMENT_SPACES = (
    "http://ns.google.com/photos/1.0/container/",
    "http://ns.google.com/photos/dd/1.0/",
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.apple.com/HDRGainMap/",
    "http://ns.adobe.com/xmp/note/",
)
_ATTACHMENT_NAMES = ("MotionPhoto", "MicroVideo")


def exif_tags(exif: bytes | None) -> Image.Exif:
    """An EXIF block's tags."""
    tags = Image.Exif()
    tags.load(exif or b"")
    return tags


def _thumbnail(pixels: np.ndarray, old: bytes) -> bytes:
    """A JPEG like the `old` one of these pixels, in no more bytes; empty if there can be none."""
    with Image.open(io.BytesIO(old), formats=["JPEG"]) as image:
        size = image.size
    step = max(min(pixels.shape[:2]) // (4 * max(size)), 1)
    small = ImageOps.pad(Image.fromarray(px.to_rgb8(pixels[::step, ::step])), size)
    for quality in (90, 80, 70, 55, 40, 25, 10, 1):
        small.save(new := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if new.tell() <= len(old):
            return new.getvalue()
    return b""


def with_new_thumbnail(exif: bytes, pixels: np.ndarray, note: Note) -> bytes:
    """The thumbnail shows these pixels, as they are stored. It takes the old one's place, so no offset changes."""
    body = exif.removeprefix(EXIF_HEAD)
    try:
        tags = exif_tags(exif).get_ifd(ExifTags.IFD.IFD1)
    except (OSError, SyntaxError, ValueError):  # no reader would find a thumbnail either
        return EXIF_HEAD + body
    start = int(np.min(tags.get(_Tag.JpegIFOffset, tags.get(_Tag.StripOffsets, 0))))
    old = body[start : start + int(np.sum(tags.get(_Tag.JpegIFByteCount, tags.get(_Tag.StripByteCounts, 0))))]
    if not start or not old:
        return EXIF_HEAD + body
    try:
        new = _thumbnail(pixels, old)
    except OSError:
        new = b""
    if not new:
        note("its thumbnail")
    return EXIF_HEAD + body[:start] + new.ljust(len(old), b"\0") + body[start + len(old) :]


def exif_within(exif: bytes, room: int, note: Note) -> bytes:
    """The block, less as many of its largest tags as it takes to fit."""
    if len(exif) <= room:
        return exif
    if exif_tags(exif).get_ifd(ExifTags.IFD.IFD1):
        note("its thumbnail")
    tags = Tags.of(exif)
    sizes = [
        (len(tag.value), key, directory)
        for directory in tags.directories()
        for key, tag in directory.items()
        if isinstance(tag.value, str | bytes | tuple)
    ]
    for _, key, directory in sorted(sizes, key=lambda entry: -entry[0]):
        if len(tags.as_exif()) <= room:
            break
        del directory[key]
        note(f"its EXIF tag {ExifTags.TAGS.get(key, key)}")
    return tags.as_exif()


def _remove_from(xmp: bytes, spaces: tuple[str, ...], names: tuple[str, ...]) -> bytes:
    if not any(word.encode() in xmp for word in (*spaces, *names)):
        return xmp
    try:
        document = minidom.parseString(xmp.strip(b"\0 \n"))
    except ExpatError:  # and no reader would follow it either
        return xmp

    def goes(node: minidom.Node) -> bool:
        return (node.namespaceURI or "").startswith(spaces) or (node.localName or "").startswith(names)

    for element in document.getElementsByTagName("*"):
        for attribute in list(filter(goes, element.attributes.values())):
            element.removeAttributeNode(attribute)
        if goes(element):
            element.parentNode.removeChild(element)  # type: ignore[union-attr]
    return "".join(node.toxml() for node in document.childNodes).encode()


def without_thumbnails(xmp: bytes) -> bytes:
    """XMP can hold a thumbnail too, which would stay rainy."""
    return _remove_from(xmp, _THUMBNAIL_SPACES, ("Thumbnails",))


def without_attachments(xmp: bytes) -> bytes:
    """With nothing that points at a gain map, a depth map or a motion clip."""
    return _remove_from(xmp, _ATTACHMENT_SPACES, _ATTACHMENT_NAMES)
