"""The camera's effects, the drops and spray, each by itself."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import photo
from scipy import ndimage

from prrn_jax.degrade import RECIPES, camera, draw, drops, pipeline, streaks
from prrn_jax.model.steering import traits_of

IMAGE = photo(0, 64, 96) / np.float32(255)
GRID = tuple(jnp.indices((192, 192), jnp.float32))


def test_blur_is_gaussian_and_keeps_a_flat_picture():
    expected = ndimage.gaussian_filter(IMAGE, (2, 2, 0))
    np.testing.assert_allclose(camera.blur(IMAGE, 2.0)[8:-8, 8:-8], expected[8:-8, 8:-8], atol=1e-4)
    np.testing.assert_allclose(camera.blur(np.full_like(IMAGE, 0.3), 7.0), 0.3, atol=1e-6)


def test_enlarging_removes_only_what_is_too_fine():
    def left_of(period):
        wave = np.broadcast_to(0.5 + 0.2 * np.sin(2 * np.pi * np.arange(96) / period)[:, None], IMAGE.shape)
        return np.std(camera.rescale(wave, enlarge=3.0, sharpen=0.0)[:, 12:-12, 0]) / wave[:, 12:-12].std()

    assert (left_of(2.5), left_of(24)) == pytest.approx((0, 1), abs=0.05)


def test_sharpening_is_an_unsharp_mask_along_each_axis():
    expected = IMAGE
    for axis in (0, 1):
        expected = 1.8 * expected - 0.8 * ndimage.gaussian_filter1d(expected, 1, axis)
    expected = np.clip(expected, 0, 1)
    np.testing.assert_allclose(
        camera.rescale(IMAGE, enlarge=1.0, sharpen=0.8)[6:-6, 6:-6], expected[6:-6, 6:-6], atol=1e-4
    )


def some_drops(**changes):
    kind = drops.Drops(8.0, 1.0, 0.3, 0.1, 0.0, jnp.ones(3), jnp.uint32(3))._replace(**changes)
    ramp = jnp.broadcast_to(GRID[0][..., None] / 192, (192, 192, 3))
    return map(np.asarray, jax.jit(drops.rendered_drops)(kind, GRID, ramp, mean_colour=jnp.full(3, 0.5)))


def test_drops_have_their_size_and_number_and_give_light_only_where_they_hide():
    light, mask = some_drops()
    labels, count = ndimage.label(mask > 0)
    assert 0 <= mask.min() < mask.max() <= 1
    assert not light[mask == 0].any()
    assert count == pytest.approx(0.1 * sum((192 / 8 / (2.6 + 0.5 * n)) ** 2 for n in range(drops.SHEETS)), rel=0.4)
    assert np.sqrt(np.median(np.bincount(labels.ravel())[1:]) / np.pi) == pytest.approx(0.9 * 8, rel=0.25)
    assert not any(part.any() for part in some_drops(opacity=0.0))


def test_a_drop_shows_the_scene_upside_down():
    light, mask = some_drops(softness=1.0)
    view, inside = light[..., 0] / np.maximum(mask, 1e-6), ndimage.binary_erosion(mask > 0.01)
    assert np.median(np.gradient(view, axis=0)[inside]) == pytest.approx(-1.5 / 192, rel=0.4)


@pytest.mark.parametrize("spray_chance", [0.0, 1.0])
def test_specks_fall_one_way_and_spray_flies_every_way(spray_chance):
    specks = replace(RECIPES["photo"].specks, chance=1.0, width=(0.5, 0.7), length=(12.0, 16.0), density=(0.5, 1.0))
    recipe = replace(RECIPES["paper"], specks=specks, spray_chance=spray_chance)
    pattern = jax.jit(lambda key: streaks.rendered_streaks(draw(key, recipe).streaks[-1], GRID))
    agreement = np.linalg.norm(traits_of(jnp.stack([pattern(jax.random.key(n)) for n in range(8)])).direction, axis=-1)
    assert agreement.max() < 0.35 if spray_chance else agreement.min() > 0.6


def test_a_new_effect_leaves_the_others_as_they_were(monkeypatch):
    def weather():
        return jax.device_get(jax.jit(lambda key: draw(key, RECIPES["wide"]))(jax.random.key(5)))

    before = weather()
    monkeypatch.setattr(pipeline, "_EFFECTS", ("snow", *pipeline._EFFECTS))
    jax.tree.map(np.testing.assert_array_equal, weather(), before)
