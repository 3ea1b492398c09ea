import jax
import numpy as np
import pytest

from prrn_jax.model.network import Output
from prrn_jax.sources.feed import Batch
from prrn_jax.sources.source import Rain
from prrn_jax.train.judging import cases_of, judge_losses, small_cases


def batch_of(rains, amount=0.2):
    target = np.full((len(rains), 64, 64, 3), 0.3, np.float32)
    rainy = target.copy()
    rainy[np.array(rains) != Rain.UNPAIRED, :, ::2] += amount
    return Batch(rainy, target, seed=np.arange(len(rains), dtype=np.uint32), rain=np.array(rains))


def test_each_source_teaches_only_what_it_knows():
    cases = jax.jit(cases_of)(
        batch_of([Rain.STREAKS, Rain.LIFTED, Rain.DROPS, Rain.UNPAIRED])._replace(seed=np.uint32([0] * 4))
    )
    assert cases.wet.tolist() == [[1, 0], [1, 0], [0, 1], [1, 0]] + [[0, 0]] * 4
    assert cases.weight.tolist() == [[1, 1]] * 3 + [[1, 0], [1, 1], [0.25, 0.25], [1, 1], [0, 0]]
    assert cases.trait_weight.tolist() == [1, 1, 0, 0]


def test_rain_that_does_not_show_counts_neither_way_and_rain_in_a_corner_counts():
    assert not jax.jit(cases_of)(batch_of([Rain.STREAKS] * 40, 0.005)).weight[:40, 0].any()
    cases = jax.jit(cases_of)(batch_of([Rain.STREAKS] * 40))
    covered = (cases.pictures[:40, :, ::2] > 0.31).mean((1, 2, 3))
    assert 3 <= (covered < 0.4).sum() <= 16
    assert cases.weight[:40, 0].all()


def test_small_pictures_are_pieces_or_reductions_and_never_of_unpaired_rain():
    batch = batch_of([Rain.STREAKS, Rain.STREAKS, Rain.UNPAIRED])
    ramp = np.linspace(0, 0.4, 64, dtype="f4")[:, None, None]
    cases = jax.jit(small_cases, static_argnums=1)(
        batch._replace(input=batch.input + ramp, target=batch.target + ramp), 32
    )
    assert cases.pictures.shape == (6, 32, 32, 3)
    assert np.ptp(cases.pictures[3:5], axis=(1, 2, 3)) == pytest.approx([0.4, 0.2], abs=0.02)
    assert cases.weight[2:].tolist() == [[0, 0], [1, 1], [1, 1], [0, 0]]


def test_the_right_verdicts_cost_nothing():
    cases = jax.jit(cases_of)(batch_of([Rain.STREAKS, Rain.DROPS]))
    numbers = np.hstack([40 * cases.wet - 20, np.zeros((4, 3))], dtype="f4")[:, None]
    right, wrong = (judge_losses(Output(np.zeros((4, 2, 2, 18), "f4"), sign * numbers), cases) for sign in (1, -1))
    assert (right["verdicts"], right["wrong"]) == pytest.approx((0, 0), abs=1e-6)
    assert wrong["wrong"] == pytest.approx(cases.weight.mean())


def test_rain_that_is_lost_in_the_grounds_texture_counts_neither_way():
    plain = batch_of([Rain.STREAKS] * 40, 0.05)
    texture = np.random.default_rng(0).choice(np.float32([-0.25, 0.25]), (32, 32, 1)).repeat(2, 0).repeat(2, 1)
    textured = plain._replace(input=plain.input + texture, target=plain.target + texture)
    assert jax.jit(cases_of)(plain).weight[:40, 0].mean() > 0.9
    assert not jax.jit(cases_of)(textured).weight[:40, 0].any()


def test_calling_a_real_photo_dry_costs_little_since_it_may_be():
    cases = jax.jit(cases_of)(batch_of([Rain.UNPAIRED]))

    def cost(logit):
        return judge_losses(Output(np.zeros((2, 2, 2, 18), "f4"), logit * np.ones((2, 1, 5))), cases)["verdicts"]

    assert 4 * cost(-30.0) == pytest.approx(np.log(4))
    assert jax.grad(cost)(0.0) < 0
