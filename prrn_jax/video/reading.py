"""Opening a video, checking that it is whole, and decoding its frames in step with its other packets."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.stream import Disposition

from prrn_jax.errors import UserError
from prrn_jax.video.choices import Choices

_SLACK = 0.4  # seconds by which a whole file may fall short of its declared length
_DECLARE_LENGTH = ("mov", "matroska", "flv", "asf")
_NOT_VIDEOS = ("image2", "tty", "bin", "concat", "hls", "dash", "gif", "apng", "ico", "avif")  # FFmpeg reads these too
_FIRST_PACKETS = 8
_FIELD_MODES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's number for a field order
# The signs of a display matrix's upper left corner -> the EXIF orientation that means the same.
_ORIENTATIONS = {(-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5, (0, 1, -1, 0): 6,
                 (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}  # fmt: skip


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The container. A playlist in a video's guise reaches no network."""
    options = {"protocol_whitelist": "file"}
    with av.open(str(path.absolute()), container_options=options, metadata_errors="surrogateescape") as container:
        yield container


@contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """FFmpeg's errors, and our own refusals, as one `UserError` that starts with `what`."""
    try:
        yield
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, OSError):
            raise
        raise UserError(f"{what}: {str(getattr(error, 'strerror', None) or error).rstrip('.')}.") from error


def is_cover(stream: Any) -> bool:
    """Whether a stream is a still picture for players to show."""
    return bool(stream.disposition & Disposition.attached_pic)


def main_stream(container: Any) -> Any:
    """The video that a player would show."""
    streams = [stream for stream in container.streams.video if not is_cover(stream)]
    if not streams or container.format.name in _NOT_VIDEOS or container.format.name.endswith("_pipe"):
        raise UserError("it holds no video")
    best = container.streams.best("video")
    stream = best if best in streams else streams[0]
    if stream.codec_context is None:
        raise UserError("FFmpeg has no decoder for its video")
    return stream


def holds_video(path: Path) -> bool:
    """Whether FFmpeg reads a file as a video, whatever its name."""
    try:
        with opened(path) as container:
            return bool(main_stream(container).width)
    except (av.FFmpegError, OSError, ValueError):
        return False


def display_matrix(frame: Any) -> list[int] | None:
    """How a frame is to be turned for showing."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def orientation(frame: Any) -> int:
    """The same, as EXIF would say it."""
    matrix = display_matrix(frame)
    return _ORIENTATIONS.get(tuple(np.sign(matrix)[[0, 1, 3, 4]]), 1) if matrix else 1


def filtered(frame: Any, name: str, settings: str) -> Any:
    """A frame through one of FFmpeg's filters."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, settings), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def frame_rate(stream: Any) -> Fraction:
    """Frames a second, or the usual number of them."""
    return Fraction(stream.guessed_rate or stream.average_rate or 25)


class Span(NamedTuple):
    """The part of a file that is taken, in seconds on the file's own clock. The output's clock starts at `origin`."""

    origin: Fraction
    start: Fraction | float
    end: Fraction | float

    @classmethod
    def of(cls, container: Any, choices: Choices) -> "Span":
        """What the user asked for."""
        origin = max(Fraction(container.start_time or 0, av.time_base), Fraction(0)) + (choices.start or 0)
        return cls(origin, origin if choices.start else -math.inf, origin + (choices.duration or math.inf))


@dataclass(frozen=True)
class Survey:
    """What a first pass through the packets found."""

    frames: int  # within the span
    first_packets: dict[int, list[Any]]  # of each stream


def survey(container: Any, span: Span) -> Survey:
    """Refuse a file that is cut short, before any work is done on it."""
    video = main_stream(container)
    first_packets: dict[int, list[Any]] = defaultdict(list)
    count, frames, last_dts, end = 0, 0, 0, Fraction(0)
    for packet in container.demux():
        if packet.is_corrupt:
            raise UserError("it is truncated or damaged")
        if packet.size and len(first_packets[packet.stream.index]) < _FIRST_PACKETS:
            first_packets[packet.stream.index].append(packet)
        stamp = packet.dts if packet.pts is None else packet.pts
        end = end if stamp is None else max(end, (stamp + (packet.duration or 0)) * packet.time_base)
        if packet.size and packet.stream.index == video.index:
            frames += (
                span.start <= (count / frame_rate(video) if stamp is None else stamp * packet.time_base) < span.end
            )
            count, last_dts = count + 1, packet.dts or 0
    kind = container.format.name.split(",")[0]
    if kind == "avi" and last_dts + 1 < video.frames - 1:
        raise UserError(f"it is truncated after {last_dts + 1} of {video.frames} frames")
    declared = (container.duration or 0) / av.time_base
    beyond_the_file = any(entry.pos + entry.size > container.size for entry in video.index_entries[-1:])
    if beyond_the_file or (kind in _DECLARE_LENGTH and end < declared - _SLACK):
        raise UserError(f"it is truncated after {float(end):.1f} of {declared:.1f} seconds")
    if not frames:
        raise UserError(f"it ends after {float(end):.1f} seconds, before --start" if count else "it holds no frames")
    return Survey(frames, first_packets)


class Timed(NamedTuple):
    """A frame with its time on the file's clock, and the other streams' packets since the frame before."""

    frame: Any  # None after the last
    time: Fraction
    packets: list[Any]


def _decoder(stream: Any) -> Any:
    """FFmpeg's own decoders of VP8 and VP9 drop transparency."""
    with_alpha = {key.lower(): value for key, value in stream.metadata.items()}.get("alpha_mode") == "1"
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(stream.codec_context.name)
    return av.CodecContext.create(name, "r") if with_alpha and name else stream.codec_context


def decode(container: Any, span: Span) -> Iterator[Timed]:
    """The frames within the span."""
    video = main_stream(container)
    decoder, step = _decoder(video), 1 / frame_rate(video)
    field_mode = _FIELD_MODES.get(video.codec_context.field_order)  # which some codecs leave to their container
    if span.start > 0 and container.duration and container.format.name.startswith((*_DECLARE_LENGTH, "avi")):
        container.seek(int(max(span.start - 1, 0) * av.time_base))
    packets, due, time, jump = [], [], None, Fraction(0)
    for packet in container.demux():
        if packet.stream.index != video.index:
            stamp = None if packet.pts is None else packet.pts * packet.time_base
            if packet.size and (stamp is None or stamp + (packet.duration or 0) * packet.time_base >= span.start):
                packets.append(packet)
            continue
        # AVI stores no presentation times, and a decoder's guesses at them can be out of order.
        due += [packet.dts] if container.format.name == "avi" and packet.size else []
        for frame in decoder.decode(packet):
            stamp, expected = due.pop(0) if due else frame.pts, Fraction(0) if time is None else time + step
            if stamp is not None and time is not None and stamp * video.time_base + jump < time - 1:
                jump = expected - stamp * video.time_base  # recordings that were joined each start their clock anew
            time = expected if stamp is None else stamp * video.time_base + jump
            if span.start <= time < span.end:
                unmarked = field_mode and not frame.interlaced_frame
                yield Timed(
                    filtered(frame, "setparams", f"field_mode={field_mode}") if unmarked else frame, time, packets
                )
                packets = []
        if time is not None and time > span.end + 2:  # by when the sound has caught up
            break
    yield Timed(None, time or Fraction(0), packets)
