"""The streams beside the video: each is copied if the container takes it, and otherwise converted if it can be."""

import io
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import av

from prrn_jax.video.reading import Span, is_cover

_AUDIO = {"webm": "libopus", "avi": "ac3"}  # otherwise AAC
_SUBTITLES = {"mp4": "mov_text", "mov": "mov_text", "webm": "webvtt", "matroska": "ass"}
_BITS_A_CHANNEL = 96_000  # a second
_STALE_TAGS = ("encoder", "duration", "bps", "number_of_", "_statistics", "major_brand", "minor_version",
               "compatible_brands", "vendor_id", "alpha_mode", "software")  # fmt: skip


def lasting_tags(owner: Any) -> dict[str, str]:
    """A container's or stream's tags, less those that only describe how it was written."""
    return {key: value for key, value in owner.metadata.items() if not key.lower().startswith(_STALE_TAGS)}


def label_like(source: Any, stream: Any) -> None:
    """Give an output's stream the flags and tags of the input's."""
    stream.disposition = source.disposition
    stream.metadata.update(lasting_tags(source))


def describe(stream: Any) -> str:
    """A stream in a few words."""
    kind = "cover" if is_cover(stream) else stream.type
    codec = stream.codec_context.codec.canonical_name if stream.codec_context else None
    detail = stream.metadata.get("filename") or codec or stream.metadata.get("handler_name") or "unknown"
    return f"track {stream.index} ({kind}, {detail})"


class Copied:
    """A stream whose packets pass as they are, on the output's clock."""

    def __init__(self, output: Any, source: Any, span: Span) -> None:
        self._output, self._source, self._span = output, source, span
        self.stream = self._new_stream()
        label_like(source, self.stream)
        self._last_dts: int | None = None
        self._jump = 0

    def _new_stream(self) -> Any:
        stream = self._output.add_stream_from_template(self._source, opaque=True)
        if self._source.type == "video" and self._source.codec_context.name == "hevc":
            stream.codec_tag = "hvc1" if self._output.format.name in ("mp4", "mov") else "\0\0\0\0"
        return stream

    def _on_our_clock(self, packet: Any) -> bool:
        """Move a packet's times, and say whether it lies within the span."""
        tick, span, duration = packet.time_base, self._span, packet.duration or 0
        pts = next((at for at in (packet.pts, packet.dts) if at is not None), None)
        if is_cover(self._source):
            return True
        if pts is None:
            packet.pts = packet.dts = 0 if self._last_dts is None else self._last_dts + max(duration, 1)
            self._last_dts = packet.dts
            return True
        if self._source.type == "subtitle" and pts * tick < span.start:
            early = round(span.start / tick) - pts
            pts, packet.dts, packet.duration = pts + early, None, duration - early
        starts_badly = self._last_dts is None and self._source.type == "video" and not packet.is_keyframe
        if starts_badly or not span.start - tick <= (pts + self._jump) * tick < span.end:
            return False
        shift = self._jump - round(span.origin / tick)
        dts = (pts if packet.dts is None else packet.dts) + shift
        if self._last_dts is not None and dts <= self._last_dts:
            joined = (self._last_dts - dts) * tick > 1  # recordings that each start their clock anew
            late = self._last_dts - dts + (max(duration, 1) if joined else 1)
            self._jump, dts, shift = self._jump + joined * late, dts + late, shift + joined * late
        packet.pts, packet.dts, self._last_dts = max(pts + shift, dts), dts, dts
        return True

    def _write(self, packet: Any) -> None:
        packet.stream = self.stream
        self._output.mux(packet)

    def add(self, packet: Any) -> None:
        """Take one of the input's packets."""
        if self._on_our_clock(packet):
            self._write(packet)

    def flush(self) -> None:
        """Write what is still held."""


class _ConvertedAudio(Copied):
    def _new_stream(self) -> Any:
        codec = av.Codec(_AUDIO.get(self._output.format.name, "aac"), "w")
        given = self._source.codec_context
        rate = given.sample_rate if given.sample_rate in (codec.audio_rates or ()) else 48_000
        layout = av.AudioLayout(f"{min(given.channels, 6 if codec.name == 'ac3' else 8)}c")
        self._resampler = av.AudioResampler(codec.audio_formats[0], layout, rate)  # type: ignore[index]
        return self._output.add_stream(codec.name, rate, layout=layout, bit_rate=_BITS_A_CHANNEL * layout.nb_channels)

    def _encode(self, frame: Any) -> None:
        for resampled in self._resampler.resample(frame):
            self._output.mux(self.stream.encode(resampled))

    def _write(self, packet: Any) -> None:
        for frame in packet.decode():
            self._encode(frame)

    def flush(self) -> None:
        self._encode(None)
        self._output.mux(self.stream.encode())


class _ConvertedSubtitles(Copied):
    def _new_stream(self) -> Any:
        stream = self._output.add_stream(_SUBTITLES.get(self._output.format.name, "srt"))
        self._source.codec_context.open(strict=False)
        stream.codec_context.subtitle_header = self._source.codec_context.subtitle_header
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        return stream

    def _write(self, packet: Any) -> None:
        subtitles = self._source.codec_context.decode2(packet)
        if subtitles is not None and len(subtitles):
            converted = self.stream.codec_context.encode_subtitle(subtitles)
            converted.pts, converted.dts, converted.duration = packet.pts, packet.pts, packet.duration
            converted.time_base = packet.time_base
            super()._write(converted)


def _works(kind: type[Copied], container: str, source: Any, packets: Sequence[Any], span: Span) -> bool:
    """Whether a trial file takes the stream's first packets in this way. Only the muxer knows what it will accept."""
    try:
        with av.open(io.BytesIO(), "w", container) as trial:
            trial.add_stream("libvpx-vp9" if container == "webm" else "mpeg4", width=16, height=16)
            track = kind(trial, source, span)
            trial.start_encoding()
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.is_keyframe = source, packet.time_base, packet.is_keyframe
                copy.pts, copy.dts, copy.duration = packet.pts, packet.dts, packet.duration or 0
                track.add(copy)
            track.flush()
    except (av.FFmpegError, ValueError):
        return False
    finally:
        if kind is not Copied:
            source.codec_context.flush_buffers()
    return True


def add_track(
    output: Any, source: Any, first_packets: Sequence[Any], span: Span, note: Callable[[str], None]
) -> Copied | None:
    """The output's stream for one of the input's. One that is converted or left out is passed to `note`."""
    container = output.format.name
    if is_cover(source) and container == "matroska" and first_packets:
        kind = "png" if source.codec_context.name == "png" else "jpeg"
        output.add_attachment(
            source.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", bytes(first_packets[0])
        )
        return None
    conversion = {"audio": _ConvertedAudio, "subtitle": _ConvertedSubtitles}.get(source.type)
    dropped = source.type == "attachment" and container != "matroska"  # by a muxer that says nothing
    for way in () if dropped else (Copied, conversion if source.codec_context else None):
        if way and _works(way, container, source, first_packets, Span(Fraction(0), -1e9, 1e9)):
            track = way(output, source, span)
            if way is not Copied:
                note(f"{describe(source)} is converted to {track.stream.codec_context.codec.canonical_name}")
            elif source.type == "video" and not is_cover(source):
                note(f"{describe(source)} is copied, and not derained")
            return track
    note(f"{describe(source)} can't go along")
    return None
