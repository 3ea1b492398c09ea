"""EXIF's tags, taken apart and put together with their types and text as they were.

`PIL.Image.Exif` would guess the types anew, and turn "©" into question marks.
"""

import io
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from PIL import ExifTags, TiffTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2

EXIF_HEAD = b"Exif\0\0"
_NESTED = {None: (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo), ExifTags.IFD.Exif: (ExifTags.IFD.Interop,)}
_HEADERS = {"little": b"II*\0", "big": b"MM\0*"}


class Tag(NamedTuple):
    """The `value` of a nested directory is a dictionary of further tags."""

    value: Any
    type: int | None = None  # by default the usual one


Directory = dict[int, Tag]


class Tags(NamedTuple):
    """A TIFF structure's main directory. Some of its values, such as a comment's text, depend on the byte order."""

    directory: Directory
    order: Any = "little"

    @classmethod
    def of(cls, data: bytes | None, offset: int = 0, *, without: Collection[int] = ()) -> "Tags":
        """From an EXIF block, or from the TIFF file whose page lies at `offset`; `without` some of the main tags."""
        if not (data := (data or b"").removeprefix(EXIF_HEAD)):
            return cls({})
        header, file = data[: 16 if b"+" in data[2:4] else 8], io.BytesIO(data)

        def read(at: int, group: Any = None) -> Directory:
            found = ImageFileDirectory_v2(header, group=group)
            file.seek(at or found.next)
            found.load(file)
            tags = {key: Tag(found[key], found.tagtype[key]) for key in found if group or key not in without}
            nested = [key for key in _NESTED.get(group, ()) if key in tags]
            pointers = {key: tags.pop(key).value for key in nested}
            return tags | {key: Tag(read(at, key)) for key, at in pointers.items() if isinstance(at, int) and at > 0}

        return cls(read(offset), "big" if header.startswith(b"MM") else "little")

    def directories(self) -> Iterator[Directory]:
        """The main one, and all within it."""
        yield self.directory
        for tag in self.directory.values():
            if isinstance(tag.value, dict):
                yield from Tags(tag.value).directories()

    def as_tiff(self) -> bytes:
        """The main directory comes last, and its strips' offsets count from the end."""
        header, body = _HEADERS[self.order], bytearray()

        def write(directory: Directory, group: int | None = None) -> int:
            written = ImageFileDirectory_v2(prefix=header[:2], group=group)
            for key, (value, kind) in directory.items():
                if isinstance(value, dict):
                    value, kind = write(value, key), TiffTags.LONG
                if kind:
                    written.tagtype[key] = kind
                written[key] = value.encode("latin-1") if isinstance(value, str) else value  # as it was decoded
            offset = 8 + len(body)
            body.extend(written.tobytes(offset))
            return offset

        return header + write(self.directory).to_bytes(4, self.order) + body

    def as_exif(self) -> bytes:
        """An EXIF block."""
        return EXIF_HEAD + self.as_tiff()
