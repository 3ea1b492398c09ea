"""A picture with all that its file said about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Note = Callable[[str], object]  # is told, in a few words, of each thing that can't go into a file


@dataclass(frozen=True)
class Picture:
    """Upright pixels (h, w, 1 to 4 channels; uint8 or uint16), with straight alpha."""

    pixels: np.ndarray
    orientation: int = 1  # how the file stores them
    exif: bytes | None = None
    profile: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    comments: tuple[bytes, ...] = ()
    dpi: tuple[float, float] | None = None
    format: str = ""  # of its file
    lossy_size: int | None = None  # in bytes, if that file was lossy
    own: Any = None  # what only a file of that format can hold
    own_names: tuple[str, ...] = ()  # of such things that another format would lose
    lost: tuple[str, ...] = ()  # what the file held that no output can

    def own_in(self, name: str) -> Any:
        """`own`, if the picture came from this format."""
        return self.own if self.format == name else None
