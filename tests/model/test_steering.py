from dataclasses import replace

import cv2
import jax
import numpy as np
import pytest
from helpers import MINI, photo, prrn_of, random_params, shaken

from prrn_jax.model.steering import rough_steering, traits_of


def streaks(degrees, width):
    rain, step = (
        np.zeros((96, 96), np.float32),
        40 * np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))]),
    )
    for start in np.random.default_rng(0).integers(0, 80, (4, 2)):
        cv2.line(rain, start.tolist(), np.rint(start + step).astype(int).tolist(), 0.5)
    return cv2.GaussianBlur(rain, (0, 0), width)[None]


@pytest.mark.parametrize("degrees", [0, 20, -35, 70])
def test_the_traits_are_the_rains_direction_and_size(degrees):
    fine, wide = traits_of(streaks(degrees, 0.7)), traits_of(streaks(degrees, 1.6))
    assert np.degrees(np.arctan2(*fine.direction[0, ::-1])) / -2 == pytest.approx(degrees, abs=4)
    assert 0.5 < wide.size[0] - fine.size[0] < 1.3


def test_steering_does_not_give_away_which_crops_are_dry():
    seeds = np.arange(200, dtype=np.uint32)
    wet, dry = (rough_steering(np.repeat(rain, 200, 0), seeds) for rain in (streaks(0, 1), 0 * streaks(0, 1)))
    np.testing.assert_array_equal(wet[:, 3], dry[:, 3])
    assert 0.75 < wet[:, 3].mean() < 0.95
    assert np.linalg.norm(dry[:, :2], axis=1).mean() == pytest.approx(
        np.linalg.norm(wet[:, :2], axis=1).mean(), abs=0.1
    )


def test_weights_that_gain_steering_are_unchanged_until_it_is_learnt():
    steered, images = prrn_of(replace(MINI, steered=True)), photo(0, 16, 16)[None] / np.float32(255)
    params, steering = steered.init(0) | random_params(), np.float32([[1, 0, 0.5, 1]])
    output = jax.jit(lambda params: steered(params, images, steering=steering).images)
    np.testing.assert_allclose(
        output(params), jax.jit(prrn_of(MINI).__call__)(random_params(), images).images, atol=1e-6
    )
    learnt = shaken({name: value for name, value in params.items() if "steer" in name})
    assert np.abs(output(params | learnt) - output(params)).max() > 1e-4
