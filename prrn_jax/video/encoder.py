"""The output's video stream: a codec and a pixel format that lose as little of the input as they can."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, Interpolation

from prrn_jax.errors import UserError
from prrn_jax.video.choices import CODECS, Choices
from prrn_jax.video.colour import HLG, PQ
from prrn_jax.video.reading import display_matrix, filtered, frame_rate

_ENCODERS = {"h264": "libx264", "hevc": "libx265", "prores": "prores_ks", "ffv1": "ffv1", "vp9": "libvpx-vp9"}
_LOSSLESS = ("ffv1", "ffvhuff", "huffyuv", "utvideo", "magicyuv", "rawvideo", "v210")
_PRORES_PROFILES = ("Proxy", "LT", "Standard", "HQ", "4444", "XQ")
_QUALITY = 80
_RATE_FACTORS = {"h264": (40, 10), "hevc": (42, 12), "vp9": (58, 8)}  # at quality 0 and 100
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_DYNAMIC = {"DOVI_RPU_BUFFER": "Dolby Vision", "DOVI_METADATA": "Dolby Vision", "DYNAMIC_HDR_PLUS": "HDR10+",
            "DYNAMIC_HDR_VIVID": "HDR Vivid"}  # fmt: skip


def _shown_by_ffmpeg(frame: Any) -> str:
    """What FFmpeg says of a frame. PyAV tells neither which field comes first nor where the chroma lies."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        with av.logging.Capture() as lines:
            filtered(frame, "showinfo", "checksum=0")
    finally:
        av.logging.set_level(level)
    return " ".join(line[2] for line in lines)


def _has_alpha(frame: Any) -> bool:
    return not frame.format.has_palette and any(component.is_alpha for component in frame.format.components)


def _default_codec(source: Any, first: Any, suffix: str) -> str:
    name = source.codec_context.codec.canonical_name
    wishes = {
        "prores": name == "prores",
        "ffv1": name in _LOSSLESS,
        "vp9": suffix == ".webm" or (name in ("vp8", "vp9") and _has_alpha(first)),
        "hevc": first.color_trc in (PQ, HLG) and not first.interlaced_frame,
    }
    fitting = [codec for codec, wished in wishes.items() if wished] + (["prores", "ffv1"] if _has_alpha(first) else [])
    return next((codec for codec in fitting if suffix in CODECS[codec]), "h264")


def _chroma(frame: Any) -> str:
    form = frame.format
    if form.name.startswith("gray"):
        return "420"
    return "444" if form.is_rgb or form.chroma_width(4) == 4 else "422" if form.chroma_height(4) == 4 else "420"


def _pixel_format(codec: str, first: Any, size: tuple[int, int]) -> str:
    """The smallest planar YCbCr format that the codec has, and that holds the frame's chroma and bits if any does."""
    offered = {form.name for form in av.Codec(_ENCODERS[codec], "w").video_formats or ()}
    least_chroma = "444" if codec in ("h264", "hevc") and (size[0] % 2 or size[1] % 2) else _chroma(first)
    bits = max(component.bits for component in first.format.components)
    bits = max(bits, 10) if first.color_trc in (PQ, HLG) or (codec == "ffv1" and first.format.is_rgb) else bits
    chromas = [chroma for chroma in ("420", "422", "444") if chroma >= least_chroma] + ["420"]
    chromas = ["444"] if codec == "prores" and _has_alpha(first) else chromas
    depths = sorted((8, 10, 12, 16), key=lambda depth: (depth < bits, abs(depth - bits)))
    names = (
        f"{'yuva' if _has_alpha(first) else 'yuv'}{chroma}p{f'{depth}le' if depth > 8 else ''}"
        for chroma in chromas
        for depth in depths
    )
    return next(name for name in names if name in offered)


def _static_hdr(frame: Any) -> tuple[str | None, str | None]:
    """The mastering display and the light levels, as x264 and x265 take them."""
    mastering, light = (frame.side_data.get(key) for key in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"))
    display = None
    if mastering is not None:
        fractions = np.frombuffer(bytes(mastering), np.int32)[:20].reshape(10, 2)
        values = np.rint(fractions[:, 0] / np.maximum(fractions[:, 1], 1) * ([50_000] * 8 + [10_000] * 2)).astype(int)
        display = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values)
    return display, None if light is None else "{},{}".format(*np.frombuffer(bytes(light), np.uint32)[:2])


def _options(codec: str, quality: int | None, source: Any, first: Any, pixel_format: str) -> dict[str, str]:
    if codec == "ffv1":
        return {"level": "3"}
    if codec == "prores":
        own = _PRORES_PROFILES.index(source.profile) if source.profile in _PRORES_PROFILES else 3
        profile = max(own, 4) if "444" in pixel_format else min(own, 3) if quality is None else min(quality // 25, 3)
        return {"profile": str(profile), "vendor": "apl0"}
    factor = str(round(np.interp(quality or _QUALITY, (0, 100), _RATE_FACTORS[codec])))
    if codec == "vp9":
        return {"crf": factor, "b": "0", "cpu-used": "4", "row-mt": "1"}
    names = ("mastering-display", "cll") if codec == "h264" else ("master-display", "max-cll")
    settings = [f"{name}={value}" for name, value in zip(names, _static_hdr(first), strict=True) if value]
    if codec == "hevc":
        return {"crf": factor, "preset": "faster", "x265-params": ":".join(["log-level=none", *settings])}
    return {"crf": factor, "preset": "fast", "x264-params": ":".join(settings)}


class Encoder:
    """Set up from the input's stream and first frame. What it can't keep is passed to `note`."""

    def __init__(
        self,
        output: Any,
        suffix: str,
        source: Any,
        first: Any,
        size: tuple[int, int],
        choices: Choices,
        note: Callable[[str], None],
    ) -> None:
        self.codec = codec = choices.codec or _default_codec(source, first, suffix)
        if _has_alpha(first) and (codec in ("h264", "hevc") or suffix == ".mp4"):
            raise UserError("it has transparency, which this output can't keep; write a .webm, .mov or .mkv")
        self._output, self._input_size = output, (first.width, first.height)
        self._format, self._from_rgb = (
            _pixel_format(codec, first, size),
            first.format.is_rgb or first.format.has_palette,
        )
        self._durations: dict[int, int] = {}
        self._last_pts: int | None = None

        shown, options = _shown_by_ffmpeg(first), _options(codec, choices.quality, source, first, self._format)
        bottom_first = " i:B" in shown
        two_fields = first.interlaced_frame and first.height >= 4
        self.fields = (np.s_[0::2], np.s_[1::2])[:: -1 if bottom_first else 1] if two_fields else (np.s_[:],)
        if first.interlaced_frame:
            options |= {"field_order": "bb" if bottom_first else "tt", "flags": "+ildct+ilme"}
        if (location := re.search(r" cl:(left|center|top\w*|bottom\w*)", shown)) and _chroma(first) in self._format:
            options["chroma_sample_location"] = location[1]
        if suffix == ".avi":  # which can't say when a reordered frame is due
            options["bf"] = "0"

        rate = frame_rate(source)
        self.stream = stream = output.add_stream(_ENCODERS[codec], rate, options)
        stream.width, stream.height, stream.pix_fmt = *size, self._format
        stream.time_base = stream.codec_context.time_base = self._tick = (
            1 / rate if suffix == ".avi" else source.time_base
        )
        stream.thread_type = "AUTO"
        converted = self.converted(first)
        for name in _COLOUR_TAGS:
            setattr(stream.codec_context, name, getattr(converted, name))
        if source.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
        if matrix := display_matrix(first):
            stream.set_display_matrix(matrix)
        if codec == "hevc" and suffix != ".mkv":
            stream.codec_tag = "hvc1"  # without which Apple's players refuse it
        self._name_losses(source, first, note)

    def _name_losses(self, source: Any, first: Any, note: Callable[[str], None]) -> None:
        kept = av.VideoFormat(self._format)
        if (
            kept.components[0].bits < first.format.components[0].bits
            or _chroma(first) > self._format.lstrip("yuva")[:3]
        ):
            note(f"{first.format.name} becomes {self._format}, since {self.codec} has no more")
        if source.codec_context.name == "prores" and self.codec != "prores":
            note(f"ProRes becomes {self.codec}")
        if first.interlaced_frame and self.codec in ("hevc", "vp9"):
            note(f"its fields stay woven, but {self.codec} can't mark them as interlaced")
        if any(_static_hdr(first)) and self.codec not in ("h264", "hevc"):
            note(f"its mastering display and light levels can't go into {self.codec}")
        for kind in sorted({_DYNAMIC[data.name] for data in first.side_data if data.name in _DYNAMIC}):
            note(f"its {kind} metadata can't go along, but the HDR picture does")

    def converted(self, frame: Any) -> Any:
        """A frame of the input in the output's pixel format."""
        if (frame.width, frame.height) != self._input_size:
            raise UserError("its size changes midway; split it there")
        if self._from_rgb:
            colour = {"dst_colorspace": Colorspace.ITU709, "dst_color_range": ColorRange.MPEG}
        else:
            colour = {"src_color_range": frame.color_range, "dst_color_range": frame.color_range}
        if frame.format.name == self._format:
            return frame
        return frame.reformat(format=self._format, interpolation=_EXACT, **colour)

    def add(self, frame: Any, time: Fraction, duration: Fraction) -> None:
        """Encode a frame. One whose time has been taken already comes a tick later."""
        pts = round(time / self._tick)
        self._last_pts = pts if self._last_pts is None else max(pts, self._last_pts + 1)
        frame.pts, frame.time_base, frame.pict_type = self._last_pts, self._tick, PictureType.NONE
        self._durations[frame.pts] = round(duration / self._tick)
        self.flush(frame)

    def flush(self, frame: Any = None) -> None:
        """Write what the encoder gives for a frame, or all that it still holds."""
        for packet in self.stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)
            self._output.mux(packet)
