from fractions import Fraction

import numpy as np
import pytest
from helpers import photo

from prrn_jax.errors import UserError

av = pytest.importorskip("av", reason="needs the video extra")
from prrn_jax.media.video import transcode  # noqa: E402

TIMES = [0, 40, 80, 200, 240, 500, 520, 560]  # milliseconds


def make_video(path, *, size=(48, 64), pix_fmt="yuv420p", rotation=0, audio=False, times=TIMES, options=None, **tags):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libvpx-vp9" if path.suffix == ".webm" else "libx264", 25, {"crf": "12"})
        stream.height, stream.width, stream.pix_fmt = *size, pix_fmt
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        if rotation:
            stream.set_display_rotation(rotation)
        sound = container.add_stream("aac", 8000, layout="mono") if audio else None
        for seed, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(photo(seed, *size), "rgb24")
            frame = frame.reformat(format=pix_fmt, dst_color_range=tags.get("color_range"))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if sound:
            wave = av.AudioFrame.from_ndarray(np.sin(np.arange(4096, dtype=np.float32))[None], "fltp", "mono")
            wave.sample_rate, wave.pts = 8000, 0
            container.mux(sound.encode(wave) + sound.encode())
    return path


def frames(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


def sound(path):
    with av.open(str(path)) as container:
        return [bytes(packet) for packet in container.demux(audio=0)]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"audio": True}),
        ("a.mkv", {"audio": True, "colorspace": 1, "color_range": 1}),
        ("a.mov", {"color_range": 2, "colorspace": 1}),
        ("a.mp4", {"size": (47, 63), "pix_fmt": "yuv444p"}),
        ("a.mp4", {"pix_fmt": "yuv420p10le"}),
        ("a.webm", {"size": (47, 63)}),
    ],
)
def test_frames_times_colour_and_sound_are_kept(tmp_path, name, settings):
    source, target = make_video(tmp_path / name, **settings), tmp_path / "out" / name
    transcode(source, target, lambda rgb: rgb)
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
    transcode(source, tmp_path / "b.mp4", lambda rgb: seen.append(rgb) or rgb)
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
    transcode(tmp_path / "a.avi", tmp_path / "b.mp4", lambda rgb: rgb)
    assert [frame.time for frame in frames(tmp_path / "b.mp4")] == pytest.approx(np.arange(9) / 25)


def test_hdr_is_refused_by_name(tmp_path):
    source = make_video(tmp_path / "a.mp4", pix_fmt="yuv420p10le", color_trc=16, color_primaries=9, colorspace=9)
    with pytest.raises(UserError, match="HDR"):
        transcode(source, tmp_path / "b.mp4", lambda rgb: rgb)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("name", "options"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None)])
def test_a_truncated_video_is_refused(tmp_path, name, options):
    source = make_video(tmp_path / name, options=options, times=range(0, 2000, 40))
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=name):
        transcode(source, tmp_path / "b.mp4", lambda rgb: rgb)
    assert list(tmp_path.iterdir()) == [source]
