import os
from dataclasses import replace

import numpy as np
import pytest
from helpers import MINI, photo, photo_model, random_weights

import prrn_jax
from prrn_jax.model.shape import TINY
from prrn_jax.weights import save_weights
from prrn_jax.weights.file import SHIPPED

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = pytest.importorskip("onnxruntime", reason="needs the onnx extra")


@pytest.mark.parametrize(
    "shape",
    [MINI, replace(TINY, levels=(0,), miam_width=16), pytest.param(None, marks=pytest.mark.slow)],
    ids=["mini", "flat", "shipped"],
)
def test_onnx_agrees_with_jax_at_any_size(prrn, tmp_path, shape):
    weights = tmp_path / "w.safetensors" if shape else SHIPPED
    if shape:
        save_weights(weights, random_weights(shape))
    prrn("export", "--weights", weights, "-o", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"), providers=["CPUExecutionProvider"])
    for size in ((1, 1), (64, 32), (45, 131)):
        image = photo(0, *size) / np.float32(255)
        np.testing.assert_allclose(
            session.run(None, {"image": image[None]})[0][0], prrn_jax.derain(image, weights), atol=1e-4
        )


@pytest.mark.slow
def test_onnx_judges_and_chooses_the_scale_as_derain_does(prrn, tmp_path):
    save_weights(tmp_path / "w.safetensors", photo_model(streaks=-0.1, drops=4, size=1))
    prrn("export", "--weights", tmp_path / "w.safetensors", "-o", tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size < 1.5 * (tmp_path / "w.safetensors").stat().st_size
    session = onnxruntime.InferenceSession(str(tmp_path / "model.onnx"), providers=["CPUExecutionProvider"])
    for size in ((5, 300), (601, 1203)):
        image = photo(0, *size) / np.float32(255)
        expected = prrn_jax.derain(image, tmp_path / "w.safetensors")
        np.testing.assert_allclose(session.run(None, {"image": image[None]})[0][0], expected, atol=1e-4)
