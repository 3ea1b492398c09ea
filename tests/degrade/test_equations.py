"""Equations 1 to 7, each against a calculation of its own."""

import math

import numpy as np
import pytest
from scipy import ndimage

from prrn_jax.degrade import haze, layering

RNG = np.random.default_rng(0)
IMAGE, DEPTH, RAIN = (RNG.random(shape, np.float32) for shape in ((5, 7, 3), (5, 7), (5, 7)))


def each_value(formula):
    return np.reshape([formula(y, x, c) for y, x, c in np.ndindex(IMAGE.shape)], IMAGE.shape)


def test_eq_1_and_3_haze():
    airlight = np.array([0.7, 0.8, 0.9])

    def hazy(y, x, c):
        t = math.exp(-(2 + 0.3) * DEPTH[y, x])
        return IMAGE[y, x, c] * t + airlight[c] * (1 - t)

    result = haze.scatter(IMAGE, haze.transmission(DEPTH, density=2.3), airlight=airlight)
    np.testing.assert_allclose(result, each_value(hazy), atol=1e-6)


def test_eq_2_adds_noise_before_gamma():
    noise = np.random.default_rng(1).normal(0, 0.4, IMAGE.shape)
    expected = each_value(lambda *at: min(max(IMAGE[at] + noise[at], 0), 1) ** 1.7)
    np.testing.assert_allclose(haze.expose(IMAGE, noise, gamma=1.7), expected, atol=1e-6)


@pytest.mark.parametrize("wanted", [0.2, 0.45, 0.7])
def test_gamma_reaches_a_luminance(wanted):
    gamma = float(haze.gamma_for(IMAGE, mean_luminance=wanted))
    assert (IMAGE**gamma @ [0.299, 0.587, 0.114]).mean() == pytest.approx(wanted, abs=1e-3)


def test_eq_4_superimposes():
    expected = each_value(lambda y, x, c: min(IMAGE[y, x, c] * (1 - 0.6 * RAIN[y, x]) + 0.9 * RAIN[y, x], 1))
    np.testing.assert_allclose(layering.superimpose(IMAGE, RAIN, dimming=0.6, brightness=0.9), expected, atol=1e-6)


def test_eq_5_is_constant_up_to_the_near_depth():
    result = layering.rain_transmission(np.array([[0.0, 0.2, 0.5, 1.0]]), attenuation=1.5, near_depth=0.2)
    np.testing.assert_allclose(result[0], [math.exp(-1.5 * d) for d in (0.2, 0.2, 0.5, 1.0)], rtol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_eq_6_and_7_stack_layers_by_depth(count):
    streaks, top = np.random.default_rng(2).random((3, 5, 7)), DEPTH.max()
    expected = np.zeros((5, 7))
    for k in range(1, count + 1):
        expected += np.where(top * (k - 1) / count <= DEPTH, streaks[k - 1], 0)
    result = layering.stack_layers(streaks, layering.layer_masks(DEPTH, count=count, max_depth=top))
    np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize("degrees", [0, 25, -50])
def test_smear_is_a_line_under_a_gaussian(degrees):
    angle, length, width = math.radians(degrees), 20.0, 1.3
    points = np.zeros((64, 48), np.float32)
    points[30, 22] = 1
    rows, columns = np.indices(points.shape)
    steps = np.linspace(-length / 2, length / 2, 801)[:, None, None]
    squared = (rows - 30 - steps * math.cos(angle)) ** 2 + (columns - 22 - steps * math.sin(angle)) ** 2
    expected = np.exp(-squared / (2 * width**2)).mean(0) * length / (width * math.sqrt(2 * math.pi))
    result = np.asarray(layering.smear(points, angle=angle, length=length, width=width))
    np.testing.assert_allclose(result, expected, atol=0.01)
    assert ndimage.label(result > 0.5)[1] == 1


@pytest.mark.parametrize("gamma", [1.4, 2.2])
def test_rain_in_linear_light_shows_most_on_dark_ground(gamma):
    greys = np.broadcast_to(np.float32([0.0, 0.3, 0.8])[:, None], (1, 3, 3))
    dry, wet = (layering.superimpose_in_light(greys, np.full((1, 3), r), gamma=gamma, brightness=1.0) for r in (0, 0.2))
    np.testing.assert_allclose(dry, greys, atol=1e-5)
    added, plain = (wet - greys)[0, :, 0], 0.2 * (1 - greys[0, :, 0])
    assert added[0] > plain[0]
    assert added[1] == pytest.approx(plain[1], abs=1e-5)
    assert 0 < added[2] < plain[2]


def test_patches_hide_rain_in_places_and_never_add_any():
    patches = layering.Patches(np.float32(0.9), np.float32(30), np.zeros(3, np.float32), np.uint32(3))
    grid, ground = tuple(np.indices((200, 200), np.float32)), np.zeros((200, 200, 3), np.float32)
    shown = np.asarray(layering.patchiness(patches, grid, ground))
    assert 0.099 < shown.min() < 0.2
    assert 0.95 < shown.max() <= 1
