from fractions import Fraction

import numpy as np
import pytest
from helpers import photo

from prrn_jax.errors import UserError
from prrn_jax.infer.destinations import plan_outputs
from prrn_jax.media.masks import as_mask
from prrn_jax.video.choices import Choices

av = pytest.importorskip("av", reason="needs the video extra")
from prrn_jax.video.colour import planes_of  # noqa: E402
from prrn_jax.video.encoder import _shown_by_ffmpeg  # noqa: E402
from prrn_jax.video.reading import filtered  # noqa: E402
from prrn_jax.video.transcode import transcode  # noqa: E402

TIMES = [0, 40, 80, 200, 240, 500, 520, 560]  # milliseconds


LOSSLESS = Choices("ffv1")
HEADER = b"""[Script Info]\nScriptType: v4.00+\n[V4+ Styles]\nFormat: Name, Fontname, Fontsize\nStyle: Default,Arial,16
[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"""


def make_video(
    path,
    *,
    size=(48, 64),
    pix_fmt="yuv420p",
    rotation=0,
    audio=None,
    times=TIMES,
    options=None,
    codec=None,
    extras=None,
    settings=None,
    field_mode=None,
    **tags,
):
    """`extras` may add streams to the container, and return their packets."""
    with av.open(str(path), "w", options=options) as container:
        codec = codec or ("libvpx-vp9" if path.suffix == ".webm" else "libx264")
        stream = container.add_stream(codec, 25, {"crf": "12"} | (settings or {}))
        stream.height, stream.width, stream.pix_fmt = *size, pix_fmt
        tick = Fraction(1, 1000 if times is TIMES else 25)
        stream.time_base = stream.codec_context.time_base = tick
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        sound = container.add_stream(audio, 48000, layout="mono", bit_rate=64000) if audio else None
        packets = extras(container) if extras else []
        for seed, time in enumerate(times):
            rgba = np.dstack([photo(seed, *size), np.full(size, 100, np.uint8)])
            frame = av.VideoFrame.from_ndarray(rgba, "rgba").reformat(
                format=pix_fmt, dst_color_range=tags.get("color_range")
            )
            frame = filtered(frame, "setparams", f"field_mode={field_mode}") if field_mode else frame
            frame.pts, frame.time_base = round(Fraction(time, 1000) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            seconds = np.arange(48 * times[-1], dtype=np.float32) / 48000
            wave = av.AudioFrame.from_ndarray(np.sin(3000 * seconds)[None] * (seconds > 1.5) / 2, "fltp", "mono")
            wave.sample_rate, wave.pts = 48000, 0
            container.mux(sound.encode(wave) + sound.encode())
        container.mux(packets or [])
    return path


def packet_of(stream, data, pts=0, duration=0):
    packet = av.Packet(data)
    packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), True
    packet.pts, packet.dts, packet.duration = pts, pts, duration
    return packet


def darker(pictures):
    """Only their left half."""
    for picture in pictures:
        yield np.hstack([picture[:, :32] - picture[:, :32] // 10, picture[:, 32:]])


def codecs(path):
    with av.open(str(path)) as container:
        return [s.codec_context.codec.canonical_name if s.codec_context else s.type for s in container.streams]


def frames(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def sound(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0)]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"audio": "aac"}),
        ("a.mkv", {"audio": "aac", "colorspace": 1, "color_range": 1}),
        ("a.mov", {"color_range": 2, "colorspace": 1}),
        ("a.mp4", {"size": (47, 63), "pix_fmt": "yuv444p"}),
        ("a.mp4", {"pix_fmt": "yuv420p10le"}),
        ("a.webm", {"size": (47, 63)}),
    ],
)
def test_frames_times_colour_and_sound_are_kept(tmp_path, name, settings):
    source, target = make_video(tmp_path / name, **settings), tmp_path / "out" / name
    transcode(source, target, iter)
    for before, after in zip(frames(source), frames(target), strict=True):
        for field in ("time", "width", "height", "color_range", "colorspace"):
            assert getattr(after, field) == getattr(before, field)
        assert after.format.components[0].bits == before.format.components[0].bits
        error = after.to_ndarray(format="rgb24").astype(int) - before.to_ndarray(format="rgb24")
        assert np.abs(error).mean() < 5
        assert np.abs(error.mean((0, 1))).max() < 1.6
    if settings.get("audio"):
        assert sound(target) == sound(source)


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_frames_are_seen_upright_and_stay_tagged(tmp_path, rotation):
    source, seen = make_video(tmp_path / "a.mp4", rotation=rotation), []
    transcode(source, tmp_path / "b.mp4", lambda pictures: (seen.append(rgb) or rgb for rgb in pictures))
    assert len(seen) == len(TIMES)
    assert np.abs(seen[0] - np.rot90(photo(0), rotation // 90).astype(int)).mean() < 6
    before, after = frames(source)[0], frames(tmp_path / "b.mp4")[0]
    assert (after.rotation, after.width) == (before.rotation, 64)


def test_an_avi_with_reordered_frames(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        for level in range(9):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(photo(0) // 2 + 3 * level, "rgb24")))
        container.mux(stream.encode())
    transcode(tmp_path / "a.avi", tmp_path / "b.mp4", iter)
    assert [frame.time for frame in frames(tmp_path / "b.mp4")] == pytest.approx(np.arange(9) / 25)


@pytest.mark.parametrize("transfer", [16, 18], ids=["pq", "hlg"])
def test_hdr_stays_hdr_and_its_dry_pixels_stay_as_they_were(tmp_path, transfer):
    light = "mastering-display=G(1,2)B(3,4)R(5,6)WP(7,8)L(10000000,50):cll=1000,400"
    colour = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    source = make_video(tmp_path / "a.mov", pix_fmt="yuv420p10le", settings={"x264-params": light}, **colour)
    transcode(source, tmp_path / "b.mov", darker)
    before, after = frames(source)[0], frames(tmp_path / "b.mov")[0]
    assert (codecs(tmp_path / "b.mov"), after.format.name) == (["hevc"], "yuv420p10le")
    assert {name: getattr(after, name) for name in colour} == colour
    for key, size in (("MASTERING_DISPLAY_METADATA", 80), ("CONTENT_LIGHT_LEVEL", 8)):
        assert bytes(after.side_data[key])[:size] == bytes(before.side_data[key])[:size]
    transcode(source, tmp_path / "c.mkv", darker, choices=LOSSLESS)
    old, new = planes_of(before)[0], planes_of(frames(tmp_path / "c.mkv")[0])[0]
    np.testing.assert_array_equal(new[:, 32:], old[:, 32:])
    assert 5 < (old[:, :32].astype(int) - new[:, :32]).mean() < 100


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le", "yuv444p", "yuva420p"])
def test_colour_neither_shifts_nor_moves_and_a_mask_holds(tmp_path, pix_fmt):
    source = make_video(tmp_path / "a.mkv", codec="ffv1", pix_fmt=pix_fmt)
    transcode(source, tmp_path / "b.mkv", darker, mask=as_mask(np.arange(48)[:, None].repeat(64, 1) < 24))
    for before, after in zip(frames(source), frames(tmp_path / "b.mkv"), strict=True):
        assert (planes_of(after)[0] != planes_of(before)[0])[:24, :32].mean() > 0.9
        for old, new in zip(planes_of(before), planes_of(after), strict=True):
            np.testing.assert_array_equal(new[len(new) // 2 :], old[len(old) // 2 :])
            np.testing.assert_array_equal(new[:, new.shape[1] // 2 :], old[:, old.shape[1] // 2 :])
    with pytest.raises(UserError, match="mask is 48x64"):
        transcode(source, tmp_path / "c.mkv", iter, mask=as_mask(np.ones((64, 48))))


def test_the_chroma_keeps_its_place(tmp_path):
    transcode(make_video(tmp_path / "a.mp4", settings={"chroma_sample_location": "topleft"}), tmp_path / "b.mp4", iter)
    assert "cl:topleft" in _shown_by_ffmpeg(frames(tmp_path / "b.mp4")[0])


@pytest.mark.parametrize(
    ("mode", "order", "codec"), [("tff", 2, "libx264"), ("bff", 3, "libx264"), ("tff", 2, "mjpeg")]
)
def test_interlaced_video_goes_field_by_field_and_stays_interlaced(tmp_path, mode, order, codec):
    settings, seen = {"flags": "+ildct+ilme"} if codec == "libx264" else {}, []
    source = make_video(
        tmp_path / "a.mkv", codec=codec, field_mode=mode, settings=settings | {"strict": "-1"}, field_order=order
    )
    transcode(source, tmp_path / "b.mp4", lambda pictures: (seen.append(rgb) or rgb for rgb in pictures))
    assert [picture.shape for picture in seen] == [(24, 64, 3)] * 2 * len(TIMES)
    errors = [np.abs(seen[0][..., 1] - photo(0)[first::2, :, 1].astype(int)).mean() for first in (0, 1)]
    assert np.argmin(errors) == order - 2
    assert f" i:{mode[0].upper()} " in _shown_by_ffmpeg(frames(tmp_path / "b.mp4")[0])


@pytest.mark.parametrize(
    ("name", "codec", "audio"),
    [("a.mts", "libx264", "ac3"), ("a.mpg", "mpeg2video", "mp2"), ("a.wmv", "wmv2", "wmav2"), ("a.flv", "flv", "aac"),
     ("a.h264", "libx264", None), ("a.nut", "mpeg4", "flac")],
)  # fmt: skip
def test_whatever_ffmpeg_reads_becomes_a_container_that_we_write(tmp_path, name, codec, audio):
    make_video(tmp_path / name, codec=codec, audio=audio, times=range(0, 480, 40))
    (tmp_path / "notes.txt").write_text("FFmpeg would show this as a video.\n" * 500)
    plan = plan_outputs([tmp_path], str(tmp_path / "out"))
    assert (plan.jobs, plan.passed_over) == ([(tmp_path / name, tmp_path / "out/a.mp4")], [tmp_path / "notes.txt"])
    transcode(*plan.jobs[0], iter)
    assert np.diff([frame.time for frame in frames(tmp_path / "out/a.mp4")]) == pytest.approx([0.04] * 11, abs=0.002)
    assert len(codecs(tmp_path / "out/a.mp4")) == 1 + bool(audio)


def film(container):
    container.metadata.update({"title": "Sturm", "com.apple.quicktime.model": "Kamera"})
    container.set_chapters(
        [{"id": 1, "start": 0, "end": 500, "time_base": Fraction(1, 1000), "metadata": {"title": "Eins"}}]
    )
    container.add_attachment("font.ttf", "font/ttf", b"letters")
    container.streams.audio[0].disposition = av.stream.Disposition.comment
    container.streams.audio[0].metadata["language"] = "deu"
    subtitles = container.add_stream("ass")
    subtitles.codec_context.subtitle_header, subtitles.time_base = HEADER, Fraction(1, 1000)
    subtitles.codec_context.time_base = Fraction(1, 1000)
    return [packet_of(subtitles, b"0,0,Default,,0,0,0,,Regen", 100, 300)]


@pytest.mark.parametrize(
    ("name", "expected", "said"),
    [
        ("b.mkv", ["h264", "aac", "ass", "attachment"], []),
        ("b.mp4", ["h264", "aac", "mov_text", "data"], ["font.ttf) can't go along", "converted to mov_text"]),
        ("b.webm", ["vp9", "opus", "webvtt"], ["converted to opus", "font.ttf) can't go along"]),
        ("b.avi", ["h264", "aac"], ["chapters can't go along", "ass) can't go along", "QUICKTIME.MODEL"]),
    ],
)
def test_tracks_chapters_and_tags_are_kept_converted_or_named(prrn, weights_file, tmp_path, name, expected, said):
    source = make_video(tmp_path / "a.mkv", audio="aac", extras=film)
    printed = prrn("derain", source, "-o", tmp_path / name, "--weights", weights_file).err
    assert codecs(tmp_path / name) == expected
    assert all(words in printed for words in said), printed
    assert said or not printed
    if name != "b.avi":
        with av.open(str(tmp_path / name)) as container:
            assert {key.lower(): value for key, value in container.metadata.items()}[
                "com.apple.quicktime.model"
            ] == "Kamera"
            assert container.chapters()[0]["metadata"]["title"] == "Eins"
            assert container.streams.audio[0].language == "deu"
            assert name != "b.mkv" or container.streams.audio[0].disposition == av.stream.Disposition.comment
            first = next(packet for packet in container.demux(subtitles=0) if b"Regen" in bytes(packet))
            assert float(first.duration * first.time_base) == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["b.mp4", "b.mkv"])
def test_a_cover_and_a_second_camera_are_kept(tmp_path, name):
    def extras(container):
        cover, second = (container.add_stream(codec, 25, width=16, height=16) for codec in ("mjpeg", "mpeg4"))
        cover.pix_fmt, cover.disposition = "yuvj420p", av.stream.Disposition.attached_pic
        frame = av.VideoFrame.from_ndarray(photo(0, 16, 16), "rgb24")
        return [packet for stream in (cover, second) for packet in stream.encode(frame) + stream.encode()]

    transcode(make_video(tmp_path / "a.mp4", extras=extras), tmp_path / name, iter)
    assert sorted(codecs(tmp_path / name)) == ["h264", "mjpeg", "mpeg4"]


def test_a_track_that_ffmpeg_does_not_know_never_stops_the_job(prrn, weights_file, tmp_path):
    source = make_video(tmp_path / "a.mov", audio="pcm_s16le")
    source.write_bytes(source.read_bytes().replace(b"sowt", b"apac"))
    assert "can't go along" in prrn("derain", source, "-o", tmp_path / "b.mov", "--weights", weights_file).err
    assert len(frames(tmp_path / "b.mov")) == len(TIMES)


def test_a_repeated_timestamp_loses_no_frame(tmp_path):
    with (
        av.open(str(make_video(tmp_path / "a.mkv", codec="ffv1"))) as source,
        av.open(str(tmp_path / "b.mkv"), "w") as copy,
    ):
        stream = copy.add_stream_from_template(source.streams.video[0], opaque=True)
        copy.mux([packet_of(stream, bytes(p), p.pts // 80 * 80) for p in source.demux() if p.size])
    transcode(tmp_path / "b.mkv", tmp_path / "c.mp4", iter)
    assert len(frames(tmp_path / "c.mp4")) == len(TIMES)


def test_prores_and_transparency_are_kept_or_refused(tmp_path):
    transcode(make_video(tmp_path / "a.mov", codec="prores_ks", pix_fmt="yuv422p10le"), tmp_path / "b.mov", iter)
    assert (codecs(tmp_path / "b.mov"), frames(tmp_path / "b.mov")[0].format.name) == (["prores"], "yuv422p10le")
    transcode(make_video(tmp_path / "a.webm", pix_fmt="yuva420p"), tmp_path / "b.webm", iter)
    transcode(tmp_path / "b.webm", tmp_path / "c.mkv", iter, choices=LOSSLESS)
    assert planes_of(frames(tmp_path / "c.mkv")[0])[3].mean() == pytest.approx(100, abs=1)
    with pytest.raises(UserError, match="transparency"):
        transcode(tmp_path / "a.webm", tmp_path / "c.mp4", iter)


@pytest.mark.parametrize(("source", "target"), [("a.mp4", "b.mp4"), ("a.mkv", "b.webm"), ("a.ts", "b.mov")])
def test_a_part_keeps_its_sound_in_step(prrn, weights_file, tmp_path, source, target):
    make_video(tmp_path / source, audio="aac", times=range(0, 3000, 40))
    prrn(
        "derain",
        tmp_path / source,
        "-o",
        tmp_path / target,
        "--start=0:01.2",
        "--duration=1",
        "--strength=0",
        "--weights",
        weights_file,
    )
    part = frames(tmp_path / target)
    assert len(part) == 25
    assert np.abs(part[0].to_ndarray(format="rgb24") - photo(30).astype(int)).mean() < 6
    with av.open(str(tmp_path / target)) as container:
        loud = [frame.time for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.2]
    assert (loud[0] - part[0].time, loud[-1] - part[0].time) == pytest.approx((0.3, 1), abs=0.05)
    assert "before --start" in prrn("derain", tmp_path / source, "-o", tmp_path / "c.mp4", "--start=9", status=1).err


def test_codec_quality_and_comparison_are_heeded(prrn, weights_file, tmp_path):
    derain = "derain", make_video(tmp_path / "a.mp4", rotation=90), "--weights", weights_file, "-o"
    for quality in (10, 95):
        prrn(*derain, tmp_path / f"{quality}.mp4", "--quality", quality, "--codec=hevc", "--compare")
    assert (tmp_path / "95.mp4").stat().st_size > 2 * (tmp_path / "10.mp4").stat().st_size
    both = frames(tmp_path / "95.mp4")[0].to_ndarray(format="rgb24")
    assert (codecs(tmp_path / "95.mp4"), both.shape) == (["hevc"], (96, 64, 3))
    assert np.abs(both[:48] - photo(0).astype(int)).mean() < 6
    assert "can't hold prores" in prrn(*derain, tmp_path / "b.mp4", "--codec=prores", status=1).err


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.avi", None)]
)
def test_a_truncated_video_is_refused(tmp_path, name, options):
    source = make_video(tmp_path / name, options=options, times=range(0, 2000, 40))
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=name):
        transcode(source, tmp_path / "b.mp4", iter)
    assert list(tmp_path.iterdir()) == [source]
