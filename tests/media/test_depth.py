import cv2
import h5py
import numpy as np
import pytest
from helpers import photo, save

from prrn_jax.datasets.clean import list_photos
from prrn_jax.errors import UserError
from prrn_jax.media import depth

METRES = np.add.outer(np.arange(48.0), np.arange(64.0) / 4)


def write_map(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mat":
        with h5py.File(path, "w") as file:
            file["depth"] = METRES.T
    elif path.suffix == ".npy":
        np.save(path, METRES)
    else:
        cv2.imwrite(path, (METRES * 1000).astype(np.uint16))


@pytest.mark.parametrize("suffix", depth.MAP_SUFFIXES)
@pytest.mark.parametrize(("place", "given"), [("clear", ""), ("clear", "clear"), ("clear/clear_images", ""), ("", "")])
def test_maps_are_found_and_never_taken_for_photos(tmp_path, suffix, place, given):
    save(tmp_path / place / "0001.jpg", photo(0))
    write_map(tmp_path / f"depth/0001{suffix}")
    if place:
        save(tmp_path / "haze/0001_0.8_0.2.jpg", photo(1))
    (source,) = list_photos(tmp_path / given)
    assert source.depth_source == "maps"
    np.testing.assert_allclose(source.load(1024)[1], METRES / METRES.max(), atol=1e-4)


def test_a_map_of_another_shape_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", METRES.T)
    with pytest.raises(UserError, match="shape"):
        depth.read_map(tmp_path / "a.npy", photo(0))


def test_an_onnx_estimator_gives_inverse_depth(tmp_path):
    onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
    text = """<ir_version: 9, opset_import: ["" : 13]>
        bright_is_near (float[1, 3, h, w] x) => (float[1, h, w] y) { y = ReduceMean <axes = [1], keepdims = 0> (x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    ramp = np.broadcast_to(np.linspace(0, 255, 64).astype(np.uint8)[:, None], (48, 64, 3))
    save(tmp_path / "photos/a.png", np.ascontiguousarray(ramp))
    (source,) = list_photos(tmp_path / "photos", depth_model=str(tmp_path / "model.onnx"))
    assert source.depth_source == "estimator"
    np.testing.assert_allclose(source.load(1024)[1], 1 - ramp[..., 0] / 255, atol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_the_prior_is_farther_at_the_top(seed):
    result = depth.prior(photo(seed), np.random.default_rng(seed))
    assert (result.min(), result.max()) == pytest.approx((0, 1))
    assert result[:12].mean() > result[-12:].mean()
