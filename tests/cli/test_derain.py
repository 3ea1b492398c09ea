import os

import numpy as np
import pytest
from helpers import photo, save, save_photos
from PIL import Image

import prrn_jax
from prrn_jax.cli.main import COMMANDS, main
from prrn_jax.media.images import read_rgb
from prrn_jax.media.pairing import list_pairs


@pytest.fixture
def derain(prrn, weights_file):
    return lambda *arguments, **options: prrn("derain", "--weights", weights_file, *arguments, **options)


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_messy_folder(derain, tmp_path):
    names = ["A.JPG", "[bold]雨.webp", "a.png", os.fsdecode(b"latin\xe9.png"), "sub/b.bmp", "sub/deep/c.tiff"]
    folder = save_photos(tmp_path / "in", names)
    (folder / "notes.txt").write_text("x")
    (folder / "cut.jpg").write_bytes((folder / "A.JPG").read_bytes()[:900])
    printed = derain(folder, "-o", folder / "out", status=1)
    assert files(folder / "out") == names
    assert "cut.jpg" in printed.err
    assert printed.out == "6 derained, 0 skipped, 1 failed; passed over 1 other file(s)\n"
    assert all(Image.open(folder / "out" / name).format == Image.open(folder / name).format for name in names)

    (folder / "cut.jpg").unlink()
    (folder / "out/a.png").unlink()
    assert "--skip-existing" in derain(folder, "-o", folder / "out", status=1).err
    assert "a.png" not in files(folder / "out")
    assert "1 derained, 5 skipped" in derain(folder, "-o", folder / "out", "--skip-existing").out
    assert "6 derained, 0 skipped" in derain(folder, "-o", folder / "out", "--overwrite").out
    assert files(folder / "out") == names


def test_a_sideways_photo_is_derained_upright_and_compared(derain, weights_file, tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    derain(save(tmp_path / "a.png", np.rot90(photo(0)), exif=tags), "-o", tmp_path / "b.png", "--compare")
    np.testing.assert_array_equal(
        read_rgb(tmp_path / "b.png"), np.hstack([photo(0), prrn_jax.derain(photo(0), weights_file)])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x/a.png -o x/a.png --overwrite", "never overwritten"),
        ("x/a.png -o link.png --overwrite", "never overwritten"),
        ("x -o x --overwrite", "never overwritten"),
        ("x/a.png y/a.png -o out", "both be written"),
        ("x y -o out.png", "Give a folder"),
        ("x/a.png -o out.gif", "Can't write"),
        ("x/a.png -o out.mp4", "stays a picture"),
        ("absent.png -o out", "does not exist"),
        ("empty -o out", "no picture"),
        ("x -o out --dehaze 2", "between 0 and 1"),
    ],
)
def test_refusals_write_nothing(derain, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(save_photos(tmp_path, ["x/a.png", "y/a.png"]))
    os.link("x/a.png", "link.png")
    os.mkdir("empty")
    assert message in derain(*arguments.split(), status=1).err
    assert files(tmp_path) == ["link.png", "x/a.png", "y/a.png"]
    np.testing.assert_array_equal(read_rgb(tmp_path / "x/a.png"), photo(0))


def test_synthesize_writes_pairs_that_the_trainer_reads(prrn, photos, tmp_path):
    assert "8 pairs" in prrn("synthesize", photos, "-o", tmp_path, "--count", 8).out
    pairs = list_pairs(tmp_path)
    assert len(pairs) == 8
    assert all(np.abs(read_rgb(rainy).astype(int) - read_rgb(clean)).mean() > 5 for rainy, clean in pairs)
    assert read_rgb(tmp_path / "sheet.png").shape[1] > 300
    assert "already holds" in prrn("synthesize", photos, "-o", tmp_path, status=1).err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"  prrn {command} " in capsys.readouterr().out
