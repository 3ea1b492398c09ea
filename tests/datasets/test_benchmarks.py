import pytest
import tensorflow_datasets as tfds
from helpers import save_photos

import prrn_jax.datasets  # noqa: F401
from prrn_jax.errors import UserError
from prrn_jax.media.layouts import LAYOUTS

DDN = "Semi-supervised-IRR-master/data/rainy_image_dataset"
TREES = {  # the rainy inputs, then what must be left
    "ddn_sirr": (
        [f"{DDN}/real_input/1.jpg", f"{DDN}/real_input/2.jpg"],
        [f"{DDN}/input_val/1.jpg", f"{DDN}/label_val/1.jpg"],
    ),
    "ivipc_dqa": (["IVIPC_DQA/rainy/1.png"], ["IVIPC_DQA/Data/Ding16/1.png", "IVIPC_DQA/Data/Fu17/1.png"]),
    "mpid": (
        ["real/rain_streak/1.jpg"],
        ["real/rain_drop/1.jpg", "real/rain_mist/1.jpg", "synthetic/streak/1.jpg"],
    ),
    "spa": (["Real_Internet/rain-001.png"], ["real_test_1000/rain/000.png", "real_test_1000/gt/000gt.png"]),
    "ntu_rain": (
        ["Dataset_Testing_RealRain/ra1_Rain/00001.jpg", "Dataset_Testing_RealRain/rb2_Rain/00001.jpg"],
        ["Dataset_Testing_RealRain/ra1_spacCNN/00001.jpg", "Dataset_Testing_Synthetic/a1_Rain/00001.jpg"],
    ),
}


def tree(folder, names):
    return save_photos(folder, names, height=4, width=4)


@pytest.mark.parametrize("name", TREES)
def test_builders_take_only_the_rainy_inputs(tmp_path, name):
    inputs, others = TREES[name]
    folder = tree(tmp_path / name, inputs + others)
    (folder / inputs[0]).with_name("Thumbs.db").write_text("junk")
    source = tfds.data_source(name, split="test", builder_kwargs={"folder": folder})
    assert sorted(record["source"].decode() for record in source) == inputs


@pytest.mark.parametrize("name", TREES)
def test_a_plain_folder_is_taken_and_a_missing_one_explained(tmp_path, name):
    assert len(LAYOUTS[name].rainy_inputs(tree(tmp_path / "mine", ["a.jpg", "b.jpg"]))) == 2
    with pytest.raises(UserError, match=r"https://.*expected"):
        tfds.builder(name, folder=tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("ivipc_dqa", ["Data/Ding16/1.png", "Data/Fu17/1.png"]),
        ("ivipc_dqa", ["Data/Ding16/1.png"]),
        ("mpid", ["a/1.png", "b/1.png"]),
        ("spa", ["real_test_1000/rain/000.png", "real_test_1000/gt/000gt.png"]),
        ("ntu_rain", ["ra1_spacCNN/00001.jpg"]),
        ("ddn_sirr", ["input_val/1.jpg", "label_val/1.jpg"]),
    ],
)
def test_ambiguous_trees_are_refused(tmp_path, name, files):
    with pytest.raises(UserError, match="Can't tell"):
        LAYOUTS[name].rainy_inputs(tree(tmp_path / name, files))


def test_ntu_takes_103_frames_evenly(tmp_path):
    folder = tree(tmp_path / "ntu", [f"{clip}_Rain/{n:05d}.jpg" for clip in ("ra1", "rb3") for n in range(103)])
    frames = LAYOUTS["ntu_rain"].rainy_inputs(folder)
    assert frames == sorted(folder.glob("*/*.jpg"))[1::2]
