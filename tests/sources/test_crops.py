import numpy as np
import pytest
from helpers import photo

from prrn_jax.sources.crops import crop_scene
from prrn_jax.sources.decoys import _add_markings, _add_posts, _drawn_out


@pytest.mark.parametrize("size", [27, 112])
def test_any_photo_gives_a_whole_scene_that_its_seed_fixes(size):
    for seed in range(150):
        height, width = np.random.default_rng(seed).integers(1, 200, 2)
        image, depth = photo(0, 200, 200)[:height, :width], np.full((height, width), 0.5, np.float32)
        scene, again = (crop_scene(image, depth, size, np.random.default_rng(seed)) for _ in range(2))
        assert (scene.image.shape, scene.image.dtype, scene.depth.shape) == ((size, size, 3), np.float32, (size, size))
        assert 0 <= scene.image.min() <= scene.image.max() <= 1
        np.testing.assert_array_equal(scene.image, again.image)


def test_a_post_hides_the_scene_behind_it():
    opaque, checks = 0, np.float32(0.8 + 0.05 * (np.indices((64, 64, 3)).sum(0) % 2))
    for seed in range(40):
        one, other = (_add_posts(scene, np.random.default_rng(seed)) for scene in (checks, checks[::-1].copy()))
        opaque += (np.abs(one - other) < 0.002).any()
        assert np.abs(one - other).max() < 0.051
    assert opaque > 15


def test_some_posts_are_hardly_paler_than_the_haze_behind_them():
    haze = np.full((64, 64, 3), 0.4, "f4")
    contrasts = np.array([(_add_posts(haze, np.random.default_rng(seed)) - haze).mean(-1).max() for seed in range(60)])
    assert ((contrasts > 0.01) & (contrasts < 0.08)).sum() > 6
    assert (contrasts > 0.3).sum() > 6


def test_road_markings_are_few_bright_and_of_one_colour():
    for seed in range(30):
        road = _add_markings(np.full((96, 96, 3), 0.3, "f4"), np.random.default_rng(seed))[..., 0]
        paint = (road - road.min()) / np.ptp(road)
        assert np.ptp(road) > 0.15
        assert (paint > 0.5).mean() < 0.15
        assert np.median(paint[paint > 0.5]) > 0.7


def test_bold_texture_is_drawn_out_into_grain_but_stars_are_not_drawn_into_streaks():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        texture = rng.random((64, 64, 3), np.float32)
        grain, stars = _drawn_out(texture, rng), (texture > 0.99).astype(np.float32)
        assert np.diff(grain, axis=0).std() < np.diff(grain, axis=1).std()
        np.testing.assert_array_equal(_drawn_out(stars, rng), stars)
