import jax
import numpy as np
import pytest
from helpers import rainy_clip, save_clip, save_photos

from prrn_jax.datasets import LiftedClips
from prrn_jax.lift import laying
from prrn_jax.lift.laying import laid_patterns
from prrn_jax.model.steering import traits_of
from prrn_jax.sources.mixture import open_feeds
from prrn_jax.sources.source import Rain
from prrn_jax.train.overrides import load_config


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for number, name in enumerate("abc"):
        save_clip(folder / name, rainy_clip(number, count=9)[0])
    return folder


def test_clips_and_their_lifted_folder_give_the_same_records_split_by_clip(prrn, clips, tmp_path):
    prrn("lift", clips, "-o", tmp_path)
    direct, lifted = LiftedClips(folder=clips), LiftedClips(folder=tmp_path)
    np.testing.assert_equal(list(direct.records("train")), list(lifted.records("train")))
    train, test = ({record["clip"] for record in direct.records(split, ["clip"])} for split in ("train", "test"))
    assert (len(train), len(test), len(train | test)) == (2, 1, 3)


@pytest.mark.parametrize("seed", range(20))
def test_a_layer_of_any_size_gives_a_pattern(seed):
    rng = np.random.default_rng(seed)
    layer = np.zeros(rng.integers(8, 400, 2), np.uint8)
    layer[:, ::5] = 30
    pattern = next(laid_patterns([layer], 48, rng))
    assert (pattern.shape, pattern.dtype) == ((48, 48), np.float32)
    assert 0 <= pattern.min() < 0.03 + pattern.min() < pattern.max() < 1


def test_spray_can_come_with_the_rain_that_falls(monkeypatch):
    layer = np.zeros((300, 300), np.uint8)
    layer[:, ::9] = 60

    def agreement(*kinds):
        monkeypatch.setattr(laying, "_MIXTURES", {kinds: 1.0})
        patterns = np.array([next(laid_patterns([layer], 64, np.random.default_rng(seed))) for seed in range(20)])
        return np.linalg.norm(traits_of(patterns).direction, axis=-1).mean()

    assert agreement("falling", "spray") < 0.7 < 0.8 < agreement("falling")


@pytest.mark.slow
def test_the_judges_mixture_has_every_kind_of_rain(clips, photos, tmp_path):
    for folder, seed in (("pairs/input", 0), ("pairs/target", 10)):
        save_photos(tmp_path / folder, ["1.png", "2.png"], seed)
    folders = {"clips": clips, "glass": photos, "drop_pairs": tmp_path / "pairs", "rainy": photos}
    fields = {
        f"data.{kind}_{what}": value for kind in folders for what, value in (("dir", str(folders[kind])), ("share", 1))
    }
    config = load_config("judge", fields | {"data.crop": 32, "data.scenes": 2})
    feed = open_feeds(config.data, config.rain, batch_size=32, seed=0).train
    batch = jax.jit(feed.finish)(next(feed.batches(range(1))))
    assert np.bincount(batch.rain) == pytest.approx([7, 1, 16, 8], abs=1)
    change = np.abs(batch.input - batch.target).mean((1, 2, 3))
    assert all((change[batch.rain == rain].max() > 0) == (rain != Rain.UNPAIRED) for rain in Rain)


def test_a_window_in_focus_has_sharp_drops_before_a_soft_scene(photos):
    config = load_config("drops", {"data.glass_dir": str(photos), "data.crop": 48, "data.scenes": 2})
    feed = open_feeds(config.data, config.rain, batch_size=240, seed=0).train
    loaded = next(feed.batches(range(1)))
    batch, window = jax.jit(feed.finish)(loaded), loaded.choice == 1
    wet, dry = (np.abs(np.diff(pictures, axis=2)).mean((1, 2, 3)) for pictures in (batch.input, batch.target))
    assert np.median(dry[window]) < 0.6 * np.median(dry[~window])
    assert np.median(wet[window] / dry[window]) > 1.3 > np.median(wet[~window] / dry[~window])
