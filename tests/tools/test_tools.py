import json
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import (
    MINI,
    QUICK,
    ROOT,
    finish,
    flags,
    photo,
    prrn_of,
    rainy_clip,
    random_params,
    save_clip,
    save_photos,
    start,
)

from prrn_jax.media.images import read_rgb
from prrn_jax.model import shape
from prrn_jax.sources.feed import Batch
from prrn_jax.train.objectives import Teacher
from prrn_jax.train.overrides import load_config
from prrn_jax.train.step import AXIS, Learner
from prrn_jax.weights import load_weights

sys.path.insert(0, str(ROOT / "tools"))


@pytest.mark.slow
@pytest.mark.parametrize("preset", [shape.PAPER, shape.SMALL], ids=["paper", "small"])
def test_the_torch_twin_is_the_same_network(preset):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from torch_twin import Twin

    params = {
        name: 0.7 * value + 0.3 * random
        for (name, value), random in zip(prrn_of(preset).init(0).items(), random_params(preset).values(), strict=True)
    }
    images = np.stack([photo(n, 32, 64) for n in range(2)]) / np.float32(255)
    with torch.no_grad():
        twin = Twin(preset, params)(torch.from_numpy(images).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    assert np.abs(twin.numpy() - images).mean() > 0.005
    np.testing.assert_allclose(jax.jit(lambda p: prrn_of(preset).bind(p)(images)[0])(params), twin, atol=1e-4)


@pytest.mark.slow
def test_the_torch_twin_takes_the_same_step():
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from torch_training import Trainer
    from torch_twin import Twin

    config = load_config("teacher:small", {"train.warmup": 0})
    config, params = replace(config, model=MINI), random_params()
    rainy, target = (np.stack([photo(n + k, 32, 32) for n in range(2)]) / np.float32(255) for k in (0, 2))
    twin = Trainer(Twin(MINI, params), config)
    learner = Learner(prrn_of(MINI), Teacher(config.loss), config.train)
    twin.steps = 11  # past the first bases, which are those of low-rank matrices and so are left to rounding
    state = jax.tree.map(lambda x: x if x.ndim else x + 11, learner.initial_state(params))
    step = jax.jit(jax.vmap(learner.step, (None, 0), None, axis_name=AXIS))
    ours, theirs = [], []
    for _ in range(12):
        state, metrics = step(state, Batch(rainy[None], target[None]))
        ours.append(metrics["loss"])
        theirs.append(twin.step(*(torch.from_numpy(x).permute(0, 3, 1, 2) for x in (rainy, target)), micro_batch=1))
    assert ours[8] < 0.99 * ours[0]
    np.testing.assert_allclose(theirs[:9], ours[:9], rtol=1e-3)
    np.testing.assert_allclose(theirs, ours, rtol=5e-3)


@pytest.mark.slow
def test_the_release_tool_trains_every_part_and_the_scorecard_measures_them(photos, real_photos, tmp_path):
    save_clip(tmp_path / "data/clips/rainy_test/one", rainy_clip()[0])
    save_photos(tmp_path / "data/rain_free", ["1.png"])
    steps = [f"--{stage}-steps=3" for stage in ("streaks", "drops", "judge", "atmosphere")] + ["--video-steps=0"]
    settings = flags(QUICK | {"model.miam_level": 0, "data.scenes": 2})
    output, folders = tmp_path / "w.safetensors", ["--real-dir", real_photos, "--clips-dir", tmp_path / "data/clips"]
    finish(
        start(ROOT / "tools/train_release.py", photos, *folders, "--workdir", tmp_path, "-o", output, *steps, *settings)
    )
    weights = load_weights(output)
    assert np.abs(weights.parts["atmosphere"].params["thickness.kernel"]).max() > 0
    assert len(list(tmp_path.glob("photos/hard/*.png"))) == 2
    for part in ("streaks", "drops", "judge"):
        np.testing.assert_equal(weights.parts[part].params, load_weights(tmp_path / part).parts[part].params)
    printed = finish(start(ROOT / "tools/scorecard.py", tmp_path / "data", "--weights", output))
    assert "clips/rainy_test as video: " in printed
    assert "rain_free: " in printed
    again = start(ROOT / "tools/train_release.py", photos, "--real-dir", real_photos, "-o", output)
    assert "--overwrite" in finish(again, 1)


@pytest.mark.slow
def test_the_readmes_picture_is_what_the_shipped_weights_give(tmp_path):
    finish(start(ROOT / "tools/readme_picture.py", "-o", tmp_path / "new.jpg"))
    new, shown = (read_rgb(path).astype(float) for path in (tmp_path / "new.jpg", ROOT / "docs/before-after.jpg"))
    rainy, derained = np.hsplit(new, 2)
    assert np.abs(new - shown).mean() < 0.1 < 1 < np.abs(rainy - derained).mean()


@pytest.mark.slow
def test_ablations_get_equal_steps(photos, real_photos, toy_brisque, tmp_path):
    save_photos(tmp_path / "data/ddn_sirr", ["1.png", "2.png"], 20)
    folders = [tmp_path / "data", "--clean-dir", photos, "--real-dir", real_photos, "-o", tmp_path]
    settings = flags(QUICK | {"model.miam_level": 0, "train.optimizer": "adam", "data.fresh": False, "data.pairs": 8})
    assert "| without MIAM |" in finish(start(ROOT / "tools/ablate.py", *folders, "--steps=5", "--seeds=1", *settings))
    steps = {
        path.parent.name: json.loads(path.read_text())["train"]["steps"]
        for path in tmp_path.glob("seed-0/*/config.json")
    }
    assert sorted(steps.values()) == [1, 1, 1, 1, 1, 5, 5, 5]
    assert "| eq. 9 |" in (tmp_path / "ablation.md").read_text()


@pytest.mark.slow
def test_another_network_is_trained_on_both_rains_and_compared(photos, toy_brisque, tmp_path):
    save_photos(tmp_path / "data/ddn_sirr", ["1.png", "2.png"], 20)
    arguments = tmp_path / "data", "--clean-dir", photos, "--steps=3", "--config.data.crop=16", "-o", tmp_path
    finish(start(ROOT / "tools/other_network.py", *arguments))
    (pair,) = json.loads((tmp_path / "report/report.json").read_text())["sets"]["ddn_sirr"]["between"]
    assert (pair["method"], pair["less"]) == ("MPRain", "streaks alone")
    assert [
        load_weights(tmp_path / run).parts["streaks"].trained_on["recipe"]["haze"]["chance"]
        for run in ("streaks", "paper")
    ] == [0, 1]
