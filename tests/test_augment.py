from dataclasses import replace

import numpy as np
import pytest
from helpers import photo
from PIL import Image

import prrn_jax
from prrn_jax import augment
from prrn_jax.degrade import RECIPES
from prrn_jax.degrade.recipe import CameraRecipe
from prrn_jax.media.pixels import from_float, to_float


def test_any_picture_comes_back_rainy_as_its_kind_from_one_compilation():
    before = augment._rainy._cache_size()
    for seed in range(20):
        rng = np.random.default_rng(seed)
        channels = [(), (1,), (3,), (4,)][seed % 4]
        image = from_float(
            0.5 * rng.random((*rng.choice([1, 7, 100, 256], 2), *channels)), ["u1", "u2", "f4"][seed % 3]
        )
        original, result = image.copy(), prrn_jax.add_rain(image, seed)
        assert (result.shape, result.dtype) == (image.shape, image.dtype)
        assert 0 <= to_float(result).min() <= to_float(result).max() <= 1
        np.testing.assert_array_equal(image, original)
        if channels == (4,):
            np.testing.assert_array_equal(result[..., 3], image[..., 3])
    assert augment._rainy._cache_size() <= before + 1


def test_the_seed_decides_the_rain_and_there_always_is_some():
    image = photo(0, 200, 200)
    results = [prrn_jax.add_rain(image, seed) for seed in (*range(40), -1, 2**63, np.int64(99))]
    assert len({result.tobytes() for result in (image, *results)}) == 44
    np.testing.assert_array_equal(prrn_jax.add_rain(Image.fromarray(image), seed=3), results[3])


def test_depth_decides_where_the_haze_lies():
    depth = np.repeat([[0.0, 1.0]], 32, 1).repeat(48, 0)
    rainy = prrn_jax.add_rain(np.full((48, 64, 3), 0.1), recipe="paper", depth=depth)
    assert np.median(rainy[:, 32:]) > 2 * np.median(rainy[:, :32])
    for wrong in ({"depth": depth.T}, {"depth": 5 * depth}, {"recipe": "storm"}):
        with pytest.raises(ValueError, match=r"depth must|no recipe"):
            prrn_jax.add_rain(np.zeros((48, 64, 3)), **wrong)


def test_tiles_show_no_seam(monkeypatch):
    image = to_float(photo(0, 200, 500))
    recipe = replace(RECIPES["streaks"], camera=CameraRecipe(grain_chance=1, enlarge_chance=0.5, enlarge=(1.2, 1.6)))
    whole = [prrn_jax.add_rain(image, seed, recipe) for seed in range(4)]
    monkeypatch.setattr(augment, "_CANVASES", (256,))
    for seed, expected in enumerate(whole):
        np.testing.assert_allclose(
            prrn_jax.add_rain(image, seed, recipe)[40:-40, 40:-40], expected[40:-40, 40:-40], atol=0.02
        )


def test_a_forked_process_is_told_what_to_do(monkeypatch):
    prrn_jax.add_rain(photo(0))
    monkeypatch.setattr(augment.os, "getpid", lambda: -1)
    with pytest.raises(RuntimeError, match="spawn"):
        prrn_jax.add_rain(photo(0))
