"""No command loses a file, or claims a success that it did not have."""

import resource
import signal
from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np
import pytest
from helpers import MINI, photo, prrn_of, random_weights, save, save_photos

from prrn_jax.errors import UserError
from prrn_jax.infer import files as infer_files
from prrn_jax.media import writing
from prrn_jax.media.images import Picture, read_rgb, write_picture
from prrn_jax.model import shape
from prrn_jax.weights import Weights, load_weights, save_weights
from prrn_jax.weights import parts as parts_module


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@contextmanager
def room_for(size):
    """As on a full disk, a write that passes this size is cut short, and the next fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "checkpoints/partial/notes.txt", "thesis.tex"])
def test_a_folder_of_the_users_is_no_workdir(prrn, tmp_path, name):
    put(tmp_path / name, '{"format_version": 1}')
    before = contents(tmp_path)
    assert "new or empty" in prrn("train", "--config=teacher:tiny", "--workdir", tmp_path, status=1).err
    assert contents(tmp_path) == before


def test_a_run_that_failed_to_start_keeps_its_folder(prrn, tmp_path):
    for _ in range(2):
        printed = prrn("train", "--config=teacher:tiny", "--workdir", tmp_path, "--config.data.clean_dir=no", status=1)
        assert "does not exist" in printed.err
        put(tmp_path / "log.txt")


@pytest.mark.parametrize("name", ["report.json", "report.tex", "scores.csv"])
def test_evaluate_replaces_only_its_own_report(prrn, photos, tmp_path, name):
    command = ["evaluate", f"--set=a={photos}", f"--method=b={photos}", "--metrics=entropy", "-o", tmp_path]
    mine = put(tmp_path / name)
    assert "--overwrite" in prrn(*command, status=1).err
    assert contents(tmp_path) == {name: b"mine"}
    prrn(*command, "--overwrite")
    assert mine.read_text() != "mine"
    prrn(*command)
    with writing.locked(tmp_path / ".scores"):
        assert "Another process" in prrn(*command, status=1).err


def test_export_asks_before_it_replaces(prrn, weights_file, tmp_path):
    mine = put(tmp_path / "model.onnx")
    assert "--overwrite" in prrn("export", "--weights", weights_file, "-o", mine, status=1).err
    assert mine.read_text() == "mine"
    prrn("export", "--weights", weights_file, "-o", mine, "--overwrite")
    assert mine.stat().st_size > 1000


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".bmp", ".heic"])
def test_a_picture_that_does_not_fit_the_disk_is_not_put_in_place(tmp_path, suffix):
    picture, whole = Picture(photo(0)), tmp_path / f"whole{suffix}"
    write_picture(whole, picture)
    for size in (whole.stat().st_size - 1, whole.stat().st_size // 2):
        with pytest.raises(OSError), room_for(size):
            write_picture(tmp_path / f"cut{suffix}", picture)
    assert list(tmp_path.iterdir()) == [whole]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".webm"])
def test_nor_is_a_video(tmp_path, suffix):
    import av

    from prrn_jax.video.transcode import transcode

    source, whole = tmp_path / "in.mp4", tmp_path / f"whole{suffix}"
    with av.open(source, "w") as container:
        stream = container.add_stream("libx264", 10, width=64, height=48)
        for frame in (*(av.VideoFrame.from_ndarray(photo(n)) for n in range(4)), None):
            container.mux(stream.encode(frame))
    transcode(source, whole, iter)
    for size in (whole.stat().st_size - 1, whole.stat().st_size // 2):
        with pytest.raises(OSError), room_for(size):
            transcode(source, tmp_path / f"cut{suffix}", iter)
    assert set(tmp_path.iterdir()) == {source, whole}


def test_of_two_commands_with_one_output_the_slower_fails(prrn, weights_file, tmp_path, monkeypatch):
    source, output, read = save(tmp_path / "a.png", photo(0)), tmp_path / "out/b.png", infer_files.read_picture
    monkeypatch.setattr(infer_files, "read_picture", lambda path: put(output, "theirs") and read(path))
    assert "meanwhile" in prrn("derain", source, "-o", output, "--weights", weights_file, status=1).err
    assert contents(output.parent) == {"b.png": b"theirs"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_leaves_no_partial_file(prrn, weights_file, tmp_path, monkeypatch, number):
    save_photos(tmp_path / "in", ["a.png"])
    monkeypatch.setattr(writing.os, "fsync", lambda _: signal.raise_signal(number))
    before = signal.signal(number, signal.SIG_DFL)
    try:
        prrn("derain", tmp_path / "in", "-o", tmp_path / "out", "--weights", weights_file, status=128 + number)
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert set(contents(tmp_path / "out")) <= {"a.png"}  # whose writing was under way, and was seen through
    assert all(read_rgb(path).shape == (48, 64, 3) for path in tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("part", "name", "factor"),
    [
        ("streaks", "shallow.kernel", np.nan),
        ("streaks", "shallow.kernel", 1e38),
        ("streaks", "output.kernel", 1e12),
        ("atmosphere", "stem.kernel", np.inf),
        ("atmosphere", "stem.kernel", 3e38),
    ],
)
def test_damaged_weights_give_an_error_and_no_output(prrn, photos, tmp_path, part, name, factor):
    weights, file, out = random_weights(atmosphere=True), tmp_path / "w.safetensors", tmp_path / "out"
    weights.parts[part].params[name] *= np.float32(factor)
    save_weights(file, weights)
    commands = [
        ["derain", photos / "0.png", "-o", out / "a.png", "--dehaze=1"],
        ["evaluate", f"--set=a={photos}", "--metrics=entropy", "-o", out, "--dehaze=1"],
        *([["export", "-o", out / "a.onnx"]] if part == "streaks" else []),
    ]
    for command in commands:
        assert "damaged" in prrn(*command, "--weights", file, status=1).err
    assert not [name for name in contents(out) if not name.startswith(".scores")]


@pytest.mark.parametrize(
    "change",
    [
        {"widths": (48_000_000, 8)},
        {"convs": 100_000},
        {"mlp_ratio": 10**9},
        {"miam_width": 10**6},
        {"unshuffle": 10**4},
        {"windows": ((), (2**20,))},
        {"levels": (0, *[1] * 10**4, 0)},
        {"convs": float("nan")},
    ],
)
def test_metadata_that_asks_for_too_much_is_refused_before_anything_is_built(
    weights_file, tmp_path, monkeypatch, change
):
    part = replace(random_weights().parts["streaks"], settings=asdict(MINI) | change)
    save_weights(tmp_path / "w.safetensors", Weights({"streaks": part}))
    monkeypatch.setattr(parts_module, "find_network", lambda *_: pytest.fail("it was built"))
    with pytest.raises(UserError):
        load_weights(tmp_path / "w.safetensors").network("streaks")


@pytest.mark.parametrize("preset", [shape.PAPER, shape.SMALL, shape.TINY, MINI])
def test_no_true_shape_has_fewer_parameters_than_its_bound(preset):
    assert preset.fewest_parameters <= sum(np.prod(sides) for sides in prrn_of(preset).shapes.values())
