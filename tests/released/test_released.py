"""What commit 8a3c73e stored still opens whole. `write_0_1_0.py` made the archive."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import MINI, metrics, photo

from prrn_jax.datasets import MpRain
from prrn_jax.degrade import RECIPES
from prrn_jax.media.images import read_rgb
from prrn_jax.train.overrides import load_config
from prrn_jax.weights import load_weights, save_weights


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_weights_give_the_same_picture_and_keep_what_they_knew(prrn):
    save_weights(Path("again.safetensors"), load_weights("mini.safetensors"))
    for name in ("mini", "again"):
        prrn("derain", "rainy.png", "-o", f"{name}.png", f"--weights={name}.safetensors", "--dehaze=0.5")
        assert np.abs(read_rgb(Path(f"{name}.png")).astype(int) - read_rgb(Path("derained.png"))).max() <= 1
        config = load_config("teacher:tiny", {"init_from": f"{name}.safetensors"})
        assert (config.model, config.rain, config.data.target) == (MINI, RECIPES["wide"], "rain_free")
        assert load_weights(f"{name}.safetensors").fingerprints == (7,)


def test_a_data_set_of_whole_photos_is_used_as_it_is():
    (stored,) = Path("tfds/mp_rain").glob("*/1.0.0")
    settings = {"clean_dir": "photos", "recipe": "wide", "pairs": 4}
    assert Path(MpRain(data_dir="tfds", **settings).data_dir) == stored
    records = tfds.data_source("mp_rain", split="train", data_dir="tfds", builder_kwargs=settings)
    assert len(records) == 4
    for record in records:
        np.testing.assert_array_equal(record["clean"], photo(b"abc".index(record["source"][0]), 20, 24))


def test_a_report_is_known_for_our_own(prrn):
    before = json.loads(Path("report/report.json").read_text())["sets"]["own"]["methods"]["mini"]["psnr_y"]["mean"]
    prrn("evaluate", "--set=own=own", "--weights=mini.safetensors", "--metrics=psnr_y,psnr_rgb", "-o", "report")
    after = json.loads(Path("report/report.json").read_text())["sets"]["own"]["methods"]["mini"]["psnr_y"]["mean"]
    assert after == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize(
    "run", ["stored", *(pytest.param(run, marks=pytest.mark.slow) for run in ("pairs", "student"))]
)
def test_a_run_goes_on_as_it_would_have(prrn, run):
    printed = prrn(*Path(f"{run}.command").read_text().split(), f"--workdir={run}", "--config.train.steps=14").err
    assert f"in {run} at step 12" in printed
    expected = [json.loads(line) for line in Path(f"{run}.longer.jsonl").read_text().splitlines()]
    lines = metrics(Path(run))
    assert (lines[:12], [line["lr"] for line in lines]) == (expected[:12], [line["lr"] for line in expected])
    if run != "student":  # whose fresh rain is drawn from other keys now
        assert lines[12:] == [pytest.approx(line, rel=2e-3) for line in expected[12:]]
    assert set(load_weights(run).parts) == {"streaks", "atmosphere"}
