"""What only goes wrong with large data sets, brought within reach of a quick test."""

import resource
import shutil
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import photo, save, save_photos
from tensorflow_datasets.core import shuffle

from prrn_jax.datasets import CleanPhotos, MpRain, RainPairs, RealRain, own_photos, shards
from prrn_jax.datasets.clean import list_photos
from prrn_jax.errors import UserError


@pytest.fixture
def few_open_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limits[0], 512), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_every_builder_passes_the_size_at_which_tfds_needs_tensorflow(photos, tmp_path, monkeypatch, few_open_files):
    monkeypatch.setattr(shuffle, "MAX_MEM_BUFFER_SIZE", 1000)
    pairs = save_photos(tmp_path / "pairs", [f"{side}/{n}.png" for side in ("input", "target") for n in range(4)])
    many = save_photos(tmp_path / "many", [f"{n}.png" for n in range(600)], height=8, width=8)
    where = {"data_dir": tmp_path / "tfds"}
    assert len(MpRain(clean_dir=photos, pairs=7, **where).records("train")) == 7
    assert len(CleanPhotos(clean_dir=photos, **where).records("train")) == 5
    assert len(RainPairs(folder=pairs, **where).records("train")) == 3
    assert len({record["source"] for record in RealRain(folder=many, **where).records("train")}) == 600
    assert "tensorflow" not in sys.modules


def test_a_stored_pair_is_a_part_of_its_photo(tmp_path):
    save_photos(tmp_path, ["a.png", "b.png"], height=48, width=100)
    corners = set()
    for record in MpRain(clean_dir=tmp_path, pairs=6, pair_side=64).records("train"):
        assert record["rainy"].shape == record["rain_free"].shape == (*record["depth"].shape, 3) == (48, 64, 3)
        whole = photo(int(record["source"] == b"b.png"), 48, 100)
        (left,) = [left for left in range(37) if np.array_equal(whole[:, left : left + 64], record["clean"])]
        corners.add(left)
    assert len(corners) > 3


def test_a_disk_without_room_is_refused_before_anything_is_written(real_photos, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shards.shutil, "disk_usage", lambda _: usage._replace(free=10_000))
    with pytest.raises(UserError, match=r"needs .* free"):
        RealRain(folder=real_photos, data_dir=tmp_path).records("train")
    assert not list(tmp_path.rglob("*array_record*"))


def test_interrupted_and_killed_builds_leave_nothing(real_photos, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    builder = RealRain(folder=real_photos, data_dir=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("prrn_jax.datasets.base.require_room", lambda *_: 0)
        patch.setattr(own_photos, "as_png", interrupt)
        builder.records("train")
    assert not list(tmp_path.rglob("incomplete*"))
    save(tmp_path / "real_rain/another/incomplete.XYZ_1.0.0/left.png", photo(0))
    assert len(builder.records("train")) == 3
    assert not list(tmp_path.rglob("incomplete*"))


def test_a_recipe_is_named_after_the_slash(photos):
    assert tfds.builder("mp_rain/wide", clean_dir=photos).data_dir == MpRain(clean_dir=photos, recipe="wide").data_dir
    assert tfds.builder("mp_rain/wide", clean_dir=photos).data_dir != MpRain(clean_dir=photos).data_dir
    with pytest.raises(UserError, match="no recipe 'nonsense'"):
        tfds.builder("mp_rain/nonsense", clean_dir=photos)
    with pytest.raises(UserError, match="names one recipe"):
        tfds.builder("mp_rain/wide", clean_dir=photos, recipe="paper")
    with pytest.raises(UserError, match="no data set real_rain/wide"):
        tfds.builder("real_rain/wide", folder=photos)


@pytest.mark.parametrize(
    ("clear", "depth", "others"),
    [
        ("clear", "depth", ["haze/1_0.8_0.2.jpg"]),
        ("clear", None, ["hazy/1_1_0.90179.png", "trans/1_1.png"]),
        ("clear/clear", "depth/depth", ["haze/part1/1_0.8_0.2.jpg", "trans/trans/1_1.png"]),
        ("ITS/ITS_clear", "ITS/depth", ["ITS/ITS_hazy/7.png", "ITS/ITS_trans/7.png"]),
        (".", None, ["1_0.85_0.04.jpg"]),
    ],
)
def test_reside_gives_only_its_clear_photos(tmp_path, clear, depth, others):
    save_photos(tmp_path, [f"{clear}/1.png", *others])
    if depth:
        (tmp_path / depth).mkdir(parents=True)
        np.save(tmp_path / depth / "1.npy", np.ones((48, 64)))
    for given in (tmp_path, tmp_path / clear):
        (source,) = list_photos(given)
        assert (source.path, source.depth_source) == (tmp_path / clear / "1.png", "maps" if depth else "prior")


def test_a_folder_of_hazy_copies_is_refused_but_an_album_called_haze_is_not(tmp_path):
    save_photos(tmp_path, ["ots/clear/1.png", "ots/hazy/1_1_0.9.png", "albums/haze/1.png", "albums/rome/1.png"])
    with pytest.raises(UserError, match="only hazy copies"):
        list_photos(tmp_path / "ots/hazy")
    assert len(list_photos(tmp_path / "albums")) == 2
