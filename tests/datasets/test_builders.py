import shutil

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import finish, photo, save, save_photos, start
from PIL import Image

from prrn_jax.datasets import CleanPhotos, MpRain, RainPairs
from prrn_jax.datasets.scenes import make_scene
from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.sources.feed import Feed
from prrn_jax.sources.rendered import FreshRain


def test_mp_rain_is_split_by_photo_and_describes_itself(photos):
    train, test = (
        tfds.data_source("mp_rain", split=split, builder_kwargs={"clean_dir": photos, "pairs": 12})
        for split in ("train", "test")
    )
    assert len(train) == 12
    assert not {record["source"] for record in train} & {record["source"] for record in test}
    assert train[0]["rainy"].shape == train[0]["rain_free"].shape == (*train[0]["depth"].shape, 3) == (48, 64, 3)
    assert len({record["rainy"].tobytes() for record in train}) == 12
    metadata, weights = test.dataset_info.metadata, [0.299, 0.587, 0.114]
    measured = np.mean([(record["rainy"] @ weights).mean() / (record["clean"] @ weights).mean() for record in test])
    assert metadata["luminance_ratio"] == pytest.approx(measured)
    assert measured < 1
    assert (metadata["depth_source"], metadata["recipe"]["haze"]["beta"]) == ({"prior": 6}, 2)


def test_changes_never_reuse_records(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "copy")
    names = [MpRain(clean_dir=folder).data_dir]
    assert MpRain(clean_dir=photos).data_dir == names[0]
    names += [MpRain(clean_dir=folder, **change).data_dir for change in ({"recipe": "wide"}, {"seed": 1}, {"pairs": 9})]
    save(folder / "0.png", photo(50))
    names.append(MpRain(clean_dir=folder).data_dir)
    (folder / "depth").mkdir()
    np.save(folder / "depth/0.npy", np.ones((48, 64)))
    names.append(MpRain(clean_dir=folder).data_dir)
    assert len(set(names)) == len(names)


def test_photos_as_people_keep_them(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    save(tmp_path / "sub/TURNED.PNG", photo(0), exif=turned)
    save(tmp_path / "grey.png", photo(1)[..., 0])
    save(tmp_path / "alpha.png", np.dstack([photo(2), np.full((48, 64), 255, np.uint8)]))
    save(tmp_path / "dot.png", photo(3, 1, 1))
    cv2.imwrite(tmp_path / "deep.png", photo(4)[..., ::-1].astype(np.uint16) * 257)
    (tmp_path / "broken.jpg").write_text("no")
    (tmp_path / "notes.txt").write_text("no")
    builder = CleanPhotos(clean_dir=tmp_path)
    records = [record for split in ("train", "test") for record in builder.records(split)]
    expected = {
        b"sub/TURNED.PNG": np.rot90(photo(0), -1),
        b"grey.png": photo(1)[..., [0, 0, 0]],
        b"alpha.png": photo(2),
        b"dot.png": photo(3, 1, 1),
        b"deep.png": photo(4),
    }
    np.testing.assert_equal({record["source"]: record["clean"] for record in records}, expected)
    assert ["broken.jpg" in message for message in builder.info.metadata["skipped"]] == [True]
    fresh = FreshRain(records, RECIPES["wide"], "rain_free", crop=64)
    for ((scene, _),), *_ in Feed([fresh], [1], batch_size=5, seed=0).batches(range(20)):
        assert scene.image.shape == (5, 80, 80, 3)
        assert 0 <= scene.image.min() <= scene.image.max() <= 1


def test_real_rain_is_a_registered_builder(real_photos):
    source = tfds.data_source("real_rain", split="train", builder_kwargs={"folder": real_photos})
    assert sorted(record["source"] for record in source) == [b"0.jpg", b"1.jpg", b"2.jpg"]


def test_pairs_of_unequal_size_are_refused(tmp_path):
    save_photos(tmp_path, ["input/0.png", "input/1.png", "target/0.png"])
    save(tmp_path / "target/1.png", photo(9, 10, 10))
    with pytest.raises(UserError, match=r"1\.png is 64x48"):
        RainPairs(folder=tmp_path).records("train")


def test_scenes_are_repeatable_and_have_depth():
    (image, depth), again, other = make_scene(1, 128), make_scene(1, 128), make_scene(2, 128)
    np.testing.assert_array_equal(image, again[0])
    assert np.abs(image.astype(int) - other[0]).mean() > 5
    assert 0 <= depth.min() < 0.1 < depth[:16].mean() <= 1


@pytest.mark.slow
def test_two_processes_build_the_stand_in_set_at_once(tmp_path):
    code = (
        "import sys, prrn_jax.datasets, tensorflow_datasets as tfds\n"
        "source = tfds.data_source('mp_rain', split='train', data_dir=sys.argv[1])\n"
        "print('records', sum(record['rainy'].any() for record in source), 'tensorflow' in sys.modules)"
    )
    for process in [start("-c", code, tmp_path) for _ in range(2)]:
        printed = finish(process)
        assert "records 192 False" in printed
        assert "stand-in scenes" in printed


@pytest.mark.slow
def test_beam_builds_the_same_samples(photos, tmp_path):
    pytest.importorskip("apache_beam", reason="needs the beam extra")
    plain, beam = (
        MpRain(clean_dir=photos, pairs=8, beam=beam, data_dir=tmp_path / str(beam)).records("train")
        for beam in (False, True)
    )
    np.testing.assert_equal(list(beam), list(plain))
