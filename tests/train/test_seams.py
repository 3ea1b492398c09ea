"""A user's network, a new built-in network and a new source, each as one file."""

import re
import textwrap

import numpy as np
import pytest
from helpers import ROOT, flags, metrics, photo, save

import prrn_jax
from prrn_jax.errors import UserError
from prrn_jax.media.images import read_rgb
from prrn_jax.model.architectures import ARCHITECTURES
from prrn_jax.model.user_network import user_network
from prrn_jax.sources.kinds import KINDS
from prrn_jax.weights import Part, Weights, load_weights, save_weights

SHORT = {"data.crop": 16, "train.devices": 1, "train.steps": 6, "train.log_every": 1}
MANUAL = re.search(r"```python\n(.*?)```", (ROOT / "docs/own-network.md").read_text(), re.S)[1]


def network_file(folder, call, setup="", facts=""):
    text = f"""
        import jax, jax.numpy as jnp
        from flax import nnx
        class Mine(nnx.Module):
            {facts}
            def __init__(self, *, rngs):
                self.conv = nnx.Conv(3, 3, (3, 3), rngs=rngs); {setup}
            def __call__(self, x):
                return {call}
    """
    (folder / "mine.py").write_text(textwrap.dedent(text))
    return f"{folder}/mine.py:Mine"


def untrained(folder, spec):
    network = user_network(spec)
    save_weights(folder / "w.safetensors", Weights({"streaks": Part(network.architecture, {}, network.init(0))}))
    return folder / "w.safetensors"


def test_the_manuals_network_goes_through_every_command(prrn, photos, real_photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MANUAL)
    common, own = flags(SHORT | {"data.clean_dir": photos}), "--config.network=mine.py:Mine"
    prrn("train", "--config=teacher:tiny", "--workdir=t", own, *common)
    student = ["--config=student:tiny", "--workdir=s", "--config.init_from=t", f"--config.data.real_dir={real_photos}"]
    assert "--config.network=FILE.py:Mine" in prrn("train", *student, *common, status=1).err
    prrn("train", *student, own, *common)
    assert metrics(tmp_path / "s")[-1]["alignment"] > 0

    derain = ["derain", photos / "0.png", "-o", "a.png"]
    assert "--network=FILE.py:Mine" in prrn(*derain, "--weights=s", status=1).err
    assert "does not hold weights of Mine" in prrn(*derain, "--network=mine.py:Mine", status=1).err
    prrn(*derain, "--weights=s", "--network=mine.py:Mine")
    assert np.abs(read_rgb(tmp_path / "a.png").astype(int) - photo(0)).mean() > 0.5
    evaluate = ["evaluate", f"--set=a={photos}", "--metrics=entropy", "--weights=t", "--weights=s", "-o", "report"]
    assert "brighten-only (s)" in prrn(*evaluate, "--network=mine.py:Mine").out
    assert "user:Mine" in prrn("weights", "info", "s").out
    prrn("export", "--weights=s", "--network=mine.py:Mine", "-o", "mine.onnx")

    (tmp_path / "mine.py").write_text(MANUAL.replace("range(4)", "range(3)"))
    assert "as it was" in prrn(*derain, "--weights=s", "--network=mine.py:Mine", "--overwrite", status=1).err
    assert "other layers" in prrn("train", "--config=teacher:tiny", "--workdir=t", own, *common, status=1).err


@pytest.mark.slow
def test_batch_norm_and_dropout_train_and_resume(prrn, photos, tmp_path):
    layers = "self.norm = nnx.BatchNorm(3, momentum=0.5, rngs=rngs); self.drop = nnx.Dropout(0.5, rngs=rngs)"
    spec = network_file(tmp_path, "x + 0.1 * self.drop(self.conv(self.norm(x + 5)))", layers)
    settings = SHORT | {"data.clean_dir": photos, "network": spec, "train.devices": 2, "train.milestones": 9}
    command = ["train", "--config=teacher:tiny", *flags(settings)]
    prrn(*command, "--workdir", tmp_path / "whole")
    for steps in (3, 6):
        prrn(*command, "--workdir", tmp_path / "resumed", f"--config.train.steps={steps}")
    params = load_weights(tmp_path / "whole").parts["streaks"].params
    np.testing.assert_equal(load_weights(tmp_path / "resumed").parts["streaks"].params, params)
    assert (params["norm.mean"] > 5).all() and (params["norm.mean"] < 6).all()

    network, images = user_network(spec), photo(0)[None] / np.float32(255)
    np.testing.assert_array_equal(network(params, images).images, network(params, images).images)
    outputs = [network.bind(params, training_seed=np.uint32(seed))(images) for seed in (1, 1, 2)]
    assert [np.array_equal(outputs[0], other) for other in outputs[1:]] == [True, False]


@pytest.mark.parametrize(
    ("call", "setup", "facts", "message"),
    [
        ("self.conv(x)[..., :1]", "", "", r"input's shape \(2, 33, 35, 3\), not \(2, 33, 35, 1\)"),
        ("x + x[:, ::2].repeat(2, 1)", "", "", "fails on images .* at line 9.*Mine.grid"),
        ("x, x", "", "", "codes must have the shape"),
        ("{'out': x}", "", "", "not a dict"),
        ("x", "1 / 0", "", r"nnx.Rngs\(0\)\) fails at line 7: ZeroDivisionError"),
        ("x", "del self.conv", "", "no nnx.Param"),
        ("x", "", "grid = 0", "grid must be a whole number"),
        ("x", "", "halo = 2.5", "halo must be a whole number"),
        ("x", "", "frames = 5", "frames must be 1"),
        ("x +", "", "", "SyntaxError"),
    ],
)
def test_a_broken_contract_is_explained(tmp_path, call, setup, facts, message):
    with pytest.raises(UserError, match=message):
        user_network(network_file(tmp_path, call, setup, facts))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py", "FILE.py:CLASS"),
        ("no.py:Mine", "does not exist"),
        ("mine.py:Other", "no Other"),
        ("mine.py:jnp", "subclass"),
    ],
)
def test_a_network_that_is_not_there_is_named(tmp_path, name, message):
    network_file(tmp_path, "x")
    with pytest.raises(UserError, match=message):
        user_network(f"{tmp_path}/{name}")


def test_a_student_without_codes_is_told_so(prrn, real_photos, tmp_path):
    spec = network_file(tmp_path, "self.conv(x)")
    settings = {"network": spec, "init_from": untrained(tmp_path, spec), "data.real_dir": real_photos}
    assert (
        "returns none"
        in prrn("train", "--config=student:tiny", "--workdir", tmp_path / "s", *flags(settings), status=1).err
    )


@pytest.mark.parametrize(
    ("call", "facts"),
    [
        ("x + 0.1 * self.conv(x[:, ::2, ::2]).repeat(2, 1).repeat(2, 2)", "grid, halo = 2, 3"),
        ("x + 0.1 * self.conv(x - x.mean((1, 2), keepdims=True))", ""),
    ],
    ids=["tiled", "whole"],
)
def test_a_large_picture_comes_out_as_if_it_were_whole(tmp_path, call, facts):
    spec, image = network_file(tmp_path, call, facts=facts), photo(0, 21, 1501) / np.float32(255)
    model = prrn_jax.load(untrained(tmp_path, spec), network=spec)
    np.testing.assert_allclose(model(image), model.apply(image), atol=1e-5)


def test_a_halo_that_is_too_small_is_refused(tmp_path):
    spec = network_file(tmp_path, "self.conv(self.conv(x))", facts="halo = 1")
    with pytest.raises(UserError, match="seams"):
        prrn_jax.derain(photo(0, 21, 1501), untrained(tmp_path, spec), network=spec)


NEW_SOURCE = """
from dataclasses import dataclass
from pathlib import Path

from prrn_jax.media.files import list_images
from prrn_jax.media.images import read_rgb
from prrn_jax.sources.crops import crop_together
from prrn_jax.sources.source import Supply

@dataclass
class Dimmed:
    records: list
    crop: int

    def cut(self, record, rng):
        return crop_together([read_rgb(record)], self.crop, rng, turns=False)[0]

    def finish(self, cut):
        return cut / 510, cut / 255

def open_dimmed(folder, catalogue):
    held_out, *rest = list_images(Path(folder))
    return [Supply("dimmed", Dimmed(rest, catalogue.data.crop), Dimmed([held_out], catalogue.data.crop))]
"""


def test_a_new_network_and_a_new_source_are_a_file_and_a_name_each(prrn, photos, tmp_path, monkeypatch):
    (tmp_path / "new_network.py").write_text(MANUAL)
    (tmp_path / "new_source.py").write_text(NEW_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(ARCHITECTURES, "plain", __import__("new_network").Mine)
    monkeypatch.setitem(KINDS, "dimmed", __import__("new_source").open_dimmed)
    settings = {"network": "plain", "data.dimmed_dir": photos, "data.dimmed_share": 3, "data.clean_dir": photos}
    printed = prrn(
        "train", "--config=teacher:tiny", "--workdir", tmp_path / "run", *flags(SHORT | settings | {"train.steps": 40})
    )
    assert "25% mp_rain, 75% dimmed" in printed.err
    assert prrn_jax.derain(photo(9) // 2, tmp_path / "run").mean() > 1.5 * (photo(9) // 2).mean()


@pytest.mark.slow
def test_the_atmosphere_network_learns_in_the_one_trainer_and_the_other_parts_stay(
    prrn, photos, weights_file, tmp_path
):
    streaks = load_weights(weights_file).parts["streaks"]
    save_weights(tmp_path / "start.safetensors", Weights({"streaks": streaks}))
    settings = {"data.thumbnails_dir": photos, "data.scenes": 0, "init_from": tmp_path / "start.safetensors"}
    settings |= {
        "train.steps": 60,
        "train.warmup": 5,
        "train.optimizer": "adam",
        "train.batch_size": 4,
        "train.devices": 1,
    }
    prrn("train", "--config=atmosphere", "--workdir", tmp_path / "run", *flags(settings))
    last, parts = metrics(tmp_path / "run")[-1], load_weights(tmp_path / "run").parts
    np.testing.assert_equal(vars(parts["streaks"]), vars(streaks))
    assert np.abs(parts["atmosphere"].params["thickness.kernel"]).max() > 0
    assert last["val_ssim"] > 0.5
    assert last["loss"] < -4


@pytest.mark.slow
def test_fine_tuning_needs_only_pairs(prrn, weights_file, tmp_path):
    for truth in range(3):
        save(tmp_path / f"pairs/ground_truth/{truth}.png", photo(truth))
        for rain in range(2):
            save(tmp_path / f"pairs/rainy_image/{truth}_{rain}.png", photo(truth) + np.uint8(10 + rain))
    settings = SHORT | {"init_from": weights_file, "data.pairs_dir": tmp_path / "pairs", "data.scenes": 2}
    printed = prrn("train", "--config=finetune", "--workdir", tmp_path / "run", *flags(settings)).err
    assert "4 train and 2 test" in printed
    assert "25% rain_pairs, 75% rehearsal" in printed
    assert "pairs_dir" in prrn("train", "--config=finetune", status=1).err
