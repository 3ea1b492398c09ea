import json
from dataclasses import replace

import numpy as np
from helpers import random_weights

from prrn_jax.model.shape import TINY
from prrn_jax.weights import Weights, load_weights, save_weights


def test_info_tells_what_the_weights_are(prrn):
    text, facts = prrn("weights", "info", "shipped").out, json.loads(prrn("weights", "info", "shipped", "--json").out)
    size = sum(value.size for value in load_weights().parts["streaks"].params.values())
    assert f"streaks: prrn, {size:,} parameters" in text
    assert (facts["parts"]["streaks"]["parameters"], facts["parts"]["streaks"]["trained_on"]["target"]) == (
        size,
        "rain_free",
    )


def test_text_in_a_file_stays_text(prrn, tmp_path):
    part = replace(random_weights().parts["streaks"], architecture="user:雨\x1b[2J")
    save_weights(tmp_path / "w.safetensors", Weights({"streaks": part}))
    assert r"user:雨\x1b[2J" in prrn("weights", "info", tmp_path / "w.safetensors").out


def test_the_average_is_the_mean_of_each_part(prrn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models = [random_weights(seed=n, atmosphere=n == 1, fingerprints=(n, 9)) for n in range(3)]
    for name, weights in zip("abcd", [*models, random_weights(TINY)], strict=True):
        save_weights(tmp_path / name / "weights.safetensors", weights)
    prrn("weights", "average", "a", "b", "c", "-o", "mean.safetensors")
    mean = load_weights("mean.safetensors")
    for name, value in mean.parts["streaks"].params.items():
        np.testing.assert_allclose(3 * value, sum(model.parts["streaks"].params[name] for model in models), atol=1e-6)
    np.testing.assert_equal(mean.parts["atmosphere"].params, models[1].parts["atmosphere"].params)
    assert mean.fingerprints == (0, 1, 2, 9)
    assert "--overwrite" in prrn("weights", "average", "a", "b", "-o", "mean.safetensors", status=1).err
    assert "different shapes" in prrn("weights", "average", "a", "d", "-o", "no.safetensors", status=1).err
    assert "at least two" in prrn("weights", "average", "a", "-o", "no.safetensors", status=1).err
