"""What the user may choose of a video's encoding, and which containers hold which codecs."""

from dataclasses import dataclass
from fractions import Fraction

CODECS = {  # the containers that each may go into, the usual one first
    "h264": (".mp4", ".m4v", ".mov", ".mkv", ".avi"),
    "hevc": (".mp4", ".mov", ".mkv"),
    "prores": (".mov", ".mkv"),
    "ffv1": (".mkv", ".avi"),
    "vp9": (".webm", ".mkv", ".mp4"),
}
CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm", ".avi": "avi"}


@dataclass(frozen=True)
class Choices:
    """None leaves each to the input."""

    codec: str | None = None
    quality: int | None = None  # 1 to 100
    start: Fraction | None = None  # seconds
    duration: Fraction | None = None


def writable_suffix(suffix: str, codec: str | None) -> str:
    """`suffix`, or another if we can't write this codec into that container."""
    allowed = CODECS[codec] if codec else tuple(CONTAINERS)
    return suffix if suffix.lower() in allowed else allowed[0]
