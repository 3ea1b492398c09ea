import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import photo
from PIL import Image

from prrn_jax.degrade import RECIPES, Scene, camera, degrade, draw, render, streaks
from prrn_jax.degrade.chance import white_noise

IMAGE = (photo(0, 64, 64) / 255).astype(np.float32)
DEPTH = np.tile(np.linspace(1, 0, 64, dtype=np.float32)[:, None], (1, 64))
SCENE = Scene.whole(IMAGE, DEPTH)
draw_one, render_one = jax.jit(draw, static_argnums=1), jax.jit(render)


def samples(recipe, count):
    return [jax.device_get(render_one(SCENE, draw_one(jax.random.key(n), RECIPES[recipe]))) for n in range(count)]


def test_paper_samples_are_darker_and_always_rained_on():
    for sample in samples("paper", 30):
        assert 0 <= sample.rainy.min() <= sample.rainy.max() <= 1
        assert 0.58 < sample.rain_free.mean() / sample.clean.mean() < 0.92
        assert np.abs(sample.rainy - sample.rain_free).max() > 0.005
        np.testing.assert_array_equal(sample.clean, IMAGE)


def test_wide_samples_range_from_untouched_to_heavy():
    drawn = samples("wide", 80)
    assert all(np.isfinite(s.rainy).all() and 0 <= s.rainy.min() <= s.rainy.max() <= 1 for s in drawn)
    assert any(np.array_equal(s.rainy, IMAGE) and np.array_equal(s.rain_free, IMAGE) for s in drawn)
    amounts = np.array([np.abs(s.rainy - s.rain_free).mean() for s in drawn])
    assert amounts.max() > 0.08
    assert ((amounts > 0) & (amounts < 0.005)).any()


def test_rain_free_keeps_everything_but_the_rain():
    weather = draw_one(jax.random.key(1), RECIPES["paper"])
    none = jnp.float32(0)
    dry = weather._replace(
        convolved=weather.convolved._replace(layers=jnp.int32(0)),
        streaks=tuple(kind._replace(opacity=none) for kind in weather.streaks),
        drops=weather.drops._replace(opacity=none),
        blocks=weather.blocks._replace(opacity=none),
    )
    np.testing.assert_allclose(render_one(SCENE, dry).rainy, render_one(SCENE, weather).rain_free, atol=1e-6)


@pytest.mark.slow
def test_vmap_agrees_with_one_at_a_time():
    keys = jnp.stack([jax.random.key(n) for n in range(4)])
    batch = jax.jit(jax.vmap(lambda key: degrade(key, jnp.asarray(IMAGE), jnp.asarray(DEPTH), RECIPES["paper"])))(keys)
    np.testing.assert_allclose(batch.rainy, [sample.rainy for sample in samples("paper", 4)], atol=2e-3)


def test_a_crop_takes_its_exposure_from_the_whole_photo():
    weather = draw_one(jax.random.key(2), RECIPES["paper"])
    weather = weather._replace(haze=weather.haze._replace(relative_noise=jnp.float32(0)))
    rolled = SCENE._replace(image=np.tile(IMAGE[:16], (4, 1, 1)), depth=np.tile(DEPTH[:16], (4, 1)))
    np.testing.assert_allclose(*(render_one(scene, weather).rain_free[:16] for scene in (rolled, SCENE)), atol=1e-6)


def test_streaks_fall_in_their_direction_at_a_density_per_pixel():
    kind = draw_one(jax.random.key(0), RECIPES["paper"]).streaks[1]
    kind = kind._replace(angles=jnp.zeros(3), opacity=0.5, density=0.5, length=30.0, width=1.0, scatter=0.0)
    rain = np.asarray(streaks.rendered_streaks(kind, tuple(jnp.indices((512, 512), jnp.float32))))
    assert np.abs(np.diff(rain, axis=1)).mean() > 3 * np.abs(np.diff(rain, axis=0)).mean()
    assert rain[:256, :256].mean() == pytest.approx(rain.mean(), rel=0.2)


def test_noise_is_standard_normal_and_uncorrelated():
    noise = np.asarray(white_noise(jnp.uint32(7), tuple(jnp.indices((200, 200), jnp.float32))))
    assert (noise.mean(), noise.std(), (noise**4).mean() / 3) == pytest.approx((0, 1, 1), abs=0.03)
    assert all(abs((noise * np.roll(noise, 1, axis)).mean()) < 0.01 for axis in range(3))


@pytest.mark.parametrize("quality", [30, 80])
def test_jpeg_matches_libjpeg(quality):
    grey = np.repeat(photo(3, 40, 56)[..., :1], 3, axis=-1)
    file = io.BytesIO()
    Image.fromarray(grey).save(file, "JPEG", quality=quality)
    expected = np.asarray(Image.open(file)).astype(float)
    ours = 255 * np.asarray(jax.jit(camera.jpeg)(grey / 255, quality=quality))
    assert np.abs(ours - expected).mean() < 0.25 * np.abs(grey - expected).mean()


def test_a_curtain_covers_the_picture_with_fibres_along_its_fall():
    curtain = streaks.Curtain(*jnp.float32([0, 1.5, 40, 0.3]), jnp.uint32(5))
    rain = np.asarray(streaks.rendered_curtain(curtain, tuple(jnp.indices((128, 128), jnp.float32))))
    assert rain.min() >= 0
    assert (rain > 0.01).mean() > 0.6
    assert np.abs(np.diff(rain, axis=1)).mean() > 10 * np.abs(np.diff(rain, axis=0)).mean()
