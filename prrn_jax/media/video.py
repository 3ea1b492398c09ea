"""Passing a video's frames through a function, and keeping everything else."""

from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation

from prrn_jax.errors import UserError
from prrn_jax.media.pixels import as_stored, upright
from prrn_jax.media.writing import atomic

_SLACK = 0.5  # seconds by which a whole file may fall short of its declared length
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_MATRICES = {1: "ITU709", 4: "FCC", 7: "SMPTE240M", 9: "BT2020"}  # FFmpeg's numbers; others are BT.601
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
# The signs of a display matrix's upper left corner -> the EXIF orientation that means the same.
_ORIENTATIONS = {(-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5, (0, 1, -1, 0): 6,
                 (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}  # fmt: skip
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def _refuse_what_would_be_spoiled(frame: Any) -> None:
    if frame.color_trc in _HDR_TRANSFERS:
        raise UserError(f"it is HDR ({_HDR_TRANSFERS[frame.color_trc]}); convert it to SDR first")
    if frame.interlaced_frame:
        raise UserError("it is interlaced; deinterlace it first")
    if any(component.is_alpha for component in frame.format.components):
        raise UserError("it has transparency, which the output can't keep; flatten it first")


def _display_matrix(frame: Any) -> list[int] | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def _orientation(frame: Any) -> int:
    display = _display_matrix(frame)
    return _ORIENTATIONS.get(tuple(np.sign(display)[[0, 1, 3, 4]]), 1) if display else 1


def read_frames(path: Path) -> Iterator[np.ndarray]:
    """A video's frames as upright 8-bit RGB."""
    try:
        with av.open(str(path.absolute())) as container:
            stream: Any = container.streams.best("video")
            for frame in container.decode(stream) if stream else ():
                rgb = frame.to_ndarray(format="rgb24", interpolation=_EXACT)
                yield np.ascontiguousarray(upright(rgb, _orientation(frame)))
    except av.FFmpegError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from error


class _Encoder:
    """The output's video stream, set up from the input's first frame."""

    def __init__(self, output: Any, source: Any, first: Any, process: Callable[[np.ndarray], np.ndarray]) -> None:
        _refuse_what_would_be_spoiled(first)
        self._output, self._process, self._size = output, process, (first.width, first.height)
        self._deep = max(component.bits for component in first.format.components) > 8
        self._tags = {name: getattr(first, name) for name in _COLOUR_TAGS}
        if first.format.is_rgb or first.format.has_palette:
            self._tags |= {"colorspace": 1, "color_range": ColorRange.MPEG}
        self._orientation = _orientation(first)
        self._durations: dict[int, int] = {}
        self._next_pts = 0

        webm = output.format.name == "webm"
        options = {"crf": "18", "b": "0", "cpu-used": "4"} if webm else {"crf": "16", "preset": "fast"}
        if output.format.name == "avi":  # which can't say when a reordered frame is due
            options["bf"] = "0"
        rate = source.guessed_rate or source.average_rate or Fraction(30)
        self.stream = stream = output.add_stream("libvpx-vp9" if webm else "libx264", rate, options)
        self._first: Any = self._processed(first)
        stream.height, stream.width = self._first.shape[:2]
        # H.264 can halve the chroma only for even sizes.
        halved = first.format.chroma_width(2) == 1
        halved = halved and not (stream.width % 2 or stream.height % 2)
        stream.pix_fmt = ("yuv420p" if halved else "yuv444p") + ("10le" if self._deep else "")
        stream.time_base = stream.codec_context.time_base = (
            1 / rate if output.format.name == "avi" else source.time_base
        )
        stream.metadata.update(source.metadata)
        for name, value in self._tags.items():
            setattr(stream.codec_context, name, value)
        if source.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
        if display := _display_matrix(first):
            stream.set_display_matrix(display)

    def _processed(self, frame: Any) -> np.ndarray:
        if (frame.width, frame.height) != self._size:
            raise UserError("its size changes midway; split it there")
        rgb = frame.to_ndarray(format="rgb48le" if self._deep else "rgb24", interpolation=_EXACT)
        return as_stored(self._process(upright(rgb, self._orientation)), self._orientation)

    def add(self, frame: Any) -> None:
        rgb, self._first = self._processed(frame) if self._first is None else self._first, None
        result = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb48le" if self._deep else "rgb24")
        result = result.reformat(
            format=self.stream.pix_fmt,
            dst_colorspace=_MATRICES.get(self._tags["colorspace"], "ITU601"),
            dst_color_range=ColorRange.JPEG if self._tags["color_range"] == ColorRange.JPEG else ColorRange.MPEG,
            interpolation=_EXACT,
        )
        result.time_base = self.stream.codec_context.time_base
        scale = frame.time_base / result.time_base
        result.pts = self._next_pts if frame.pts is None else round(frame.pts * scale)
        self._durations[result.pts] = round(frame.duration * scale)
        self._next_pts = result.pts + max(self._durations[result.pts], 1)
        self.flush(result)

    def flush(self, frame: Any = None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)


def _first_frame(path: Path) -> Any:
    with av.open(str(path.absolute())) as container:
        stream = container.streams.best("video")
        frame = next(container.decode(stream), None) if stream else None
        if frame is None:
            raise UserError("it holds no frames")
        return frame


def _copy(source: Any, output: Any, encoder: _Encoder, video: Any, report: Callable[[str], object]) -> None:
    copies = {}
    for stream in (*source.streams.audio, *source.streams.subtitles):
        copies[stream.index] = output.add_stream_from_template(stream)
        copies[stream.index].metadata.update(stream.metadata)
    output.metadata.update(source.metadata)
    frames, end = 0, 0.0
    due: deque[int] = deque()
    for packet in source.demux():
        if packet.is_corrupt:
            raise UserError("it is truncated or damaged")
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream.index == video.index:
            # AVI stores no presentation times, and a decoder's guesses at them can be out of order.
            if source.format.name == "avi" and packet.size:
                due.append(packet.dts)
            for frame in packet.decode():
                frame.pts = due.popleft() if due else frame.pts
                encoder.add(frame)
                frames += 1
                report(f"frame {frames}" + (f" of {video.frames}" if video.frames else ""))
        elif packet.stream.index in copies and packet.size:
            packet.stream = copies[packet.stream.index]
            output.mux(packet)
    # Some containers just end when they are cut short.
    if source.duration and end < source.duration / av.time_base - _SLACK:
        raise UserError(f"it is truncated after {float(end):.1f} of {source.duration / av.time_base:.1f} seconds")
    encoder.flush()


def transcode(
    path: Path,
    target: Path,
    process: Callable[[np.ndarray], np.ndarray],
    *,
    report: Callable[[str], object] = str,
    overwrite: bool = False,
) -> None:
    """Write the video with each upright RGB frame replaced by `process(frame)`, one frame at a time."""
    try:
        first = _first_frame(path)
        with (
            av.open(str(path.absolute())) as source,
            atomic(target, overwrite=overwrite) as partial,
            av.open(str(partial.absolute()), "w") as output,
        ):
            video = source.streams.best("video")
            _copy(source, output, _Encoder(output, video, first, process), video, report)
    except (av.FFmpegError, ValueError) as error:
        if isinstance(error, OSError):
            raise
        raise UserError(f"Can't derain {path}: {getattr(error, 'strerror', None) or error}.") from error
