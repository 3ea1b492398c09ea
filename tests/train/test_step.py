from dataclasses import replace
from functools import cache

import jax
import numpy as np
import optax
import pytest
from helpers import prrn_of
from scipy.special import rel_entr, softmax
from skimage.metrics import structural_similarity

from prrn_jax.model.kernels import Kernels
from prrn_jax.model.shape import TINY
from prrn_jax.sources.feed import Batch
from prrn_jax.train import losses, optimizer
from prrn_jax.train import step as steps
from prrn_jax.train.config import Config, Loss, Train
from prrn_jax.train.devices import find_devices
from prrn_jax.train.fitting import new_stepper
from prrn_jax.train.objectives import Student
from prrn_jax.train.soap import scale_by_soap

SHAPE = replace(TINY, levels=(0,), widths=(8,), miam_width=8)
STUDENT = Config(stage="student", model=SHAPE, loss=Loss(alignment=1000.0), train=Train(batch_size=8, steps=10))
_RNG = np.random.default_rng(0)
BATCH = Batch(
    *(_RNG.random((8, 12, 12, 3), np.float32) * _RNG.random((8, 1, 1, 3), np.float32) ** p for p in (1, 1, 3))
)


def test_alignment_loss_is_the_mean_kl_divergence():
    real, synthetic = np.random.default_rng(0).normal(size=(2, 5, 4, 6))
    expected = np.mean(
        [rel_entr(*(softmax(c[:, n], axis=1).mean(0) for c in (real, synthetic))).sum() for n in range(4)]
    )
    assert losses.alignment_loss(*map(losses.code_distributions, (real, synthetic))) == pytest.approx(
        expected, rel=1e-4
    )


def test_eq_8_and_10():
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": -1}
    expected = 1 - np.mean([structural_similarity(a, b, **options) for a, b in zip(*BATCH[:2], strict=True)])
    assert losses.reconstruction_loss(*BATCH[:2], Loss(), rainy=BATCH.input) == pytest.approx(expected, abs=1e-5)
    assert losses.student_loss(0.5, 300.0, Loss()) == pytest.approx(10.3)


@pytest.mark.parametrize(("error", "rain", "ratio"), [(-0.1, 0, 1), (0.1, 0, 3), (-0.1, 0.2, 5), (0.1, 0.02, 9)])
def test_the_logarithmic_term_weighs_rain_and_what_is_left_of_it(error, rain, ratio):
    grey = np.full((1, 11, 11, 3), 0.5, np.float32)
    weighted, plain = (
        losses.reconstruction_loss(grey + error, grey, weights, rainy=grey + rain)
        for weights in (Loss(log_mse=0.2, log_mse_floor=0.01, leftover=3.0, rain_weight=5.0), Loss())
    )
    assert weighted - plain == pytest.approx(0.2 * np.log(1 + ratio), abs=1e-5)


def test_the_rate_halves_once_three_fifths_are_done():
    rate = optimizer.schedule(Train(steps=100))
    assert [rate(done) for done in (0, 59, 60, 99)] == pytest.approx([5e-4, 5e-4, 2.5e-4, 2.5e-4])
    assert Train().total_steps == 216_667


def test_warm_up_and_cool_down():
    rate = optimizer.schedule(Train(steps=100, learning_rate=1.0, milestones=(), warmup=4, cooldown=0.2))
    assert [rate(done) for done in (0, 3, 80, 90, 99)] == pytest.approx([0.25, 1, 1, 0.5, 0.05])


def test_soap_beats_adam_where_inputs_are_correlated():
    rng = np.random.default_rng(0)
    mixing = np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.logspace(0, -2, 8)[:, None]
    inputs, truth = rng.normal(size=(150, 32, 8)) @ mixing, rng.normal(size=(8, 4))

    def error_after(direction):
        transform = optax.chain(direction, optax.scale_by_learning_rate(optax.linear_schedule(0.1, 0, 150)))

        def step(carry, x):
            grads = jax.grad(lambda p: ((x @ (p["kernel"][0, 0] - truth)) ** 2).mean())(carry[0])
            updates, state = transform.update(grads, carry[1])
            return (optax.apply_updates(carry[0], updates), state), None

        params = {"kernel": np.zeros((1, 1, 8, 4), np.float32)}
        return np.abs(jax.lax.scan(step, (params, transform.init(params)), inputs)[0][0]["kernel"] - truth).mean()

    assert error_after(scale_by_soap()) < 0.3 * error_after(optax.scale_by_adam())


@cache
def reference():
    """Eq. 10 and its gradient on the whole batch, with no devices or shares."""

    def loss(params):
        model = prrn_of(SHAPE).bind(params)
        (output, codes), (_, real_codes) = model(BATCH.input), model(BATCH.real)
        alignment = losses.alignment_loss(*map(losses.code_distributions, (real_codes, codes)))
        return 20 * losses.reconstruction_loss(
            output, BATCH.target, Loss(), rainy=BATCH.input
        ) + 1000 * alignment, alignment

    (value, alignment), grads = jax.jit(jax.value_and_grad(loss, has_aux=True))(prrn_of(SHAPE).init(0))
    assert 1000 * alignment > 0.5  # large enough to show an error
    return float(value), grads


def learner_for(config, **execution):
    return steps.Learner(prrn_of(SHAPE), Student(config.loss), config.train, **execution)


def stepper_for(config, execution, state=None):
    """A stepper, and BATCH on its devices, filled up as the loader would."""
    devices = find_devices(config.train)
    spare = devices.total_slots - len(BATCH.input)
    loaded = jax.tree.map(lambda x: np.concatenate([x, 1 - x[:spare]]), BATCH)
    if spare:
        loaded = loaded._replace(weight=np.float32([devices.total_slots / 8] * 8 + [0] * spare))
    state = state or learner_for(config).initial_state(prrn_of(SHAPE).init(0))
    stepper = new_stepper(learner_for(config, **execution), devices, state, lambda batch: batch, loaded)
    return stepper, stepper.load(loaded)


@pytest.mark.parametrize(
    ("parallel", "count", "execution"),
    [
        ("jit", 1, {}),
        ("jit", 3, {}),
        ("pmap", 4, {}),
        ("jit", 2, {"micro_batches": 2, "kernels": Kernels(remat=True)}),
        ("auto", 3, {"micro_batches": 3}),
    ],
)
def test_devices_and_micro_batches_agree(monkeypatch, parallel, count, execution):
    monkeypatch.setattr(steps, "optimizer", lambda train, clip: optax.sgd(1.0))  # so that the update is the gradient
    config = replace(STUDENT, train=replace(STUDENT.train, parallel=parallel, devices=count))
    stepper, batch = stepper_for(config, execution)
    metrics, params = stepper.advance(batch)(), prrn_of(SHAPE).init(0)
    value, grads = reference()
    assert (metrics["loss"], metrics["gradient_norm"]) == pytest.approx(
        (value, float(optax.tree.norm(grads))), rel=1e-4
    )
    for name, after in stepper.state().params.items():  # the weight of 1000 magnifies rounding to several 1e-6
        np.testing.assert_allclose(params[name] - after, grads[name], atol=1e-4 * np.abs(grads[name]).max() + 2e-5)


@pytest.mark.slow
def test_soap_shared_among_cores_is_soap():
    train = Train(batch_size=8, steps=100, optimizer="soap", average=0.9, weight_decay=0.1, devices=2)
    config, states = replace(STUDENT, train=train), []
    # Under way, since at the start a basis of a low-rank matrix, or the sign of a zero gradient, is left to rounding.
    start = learner_for(config).initial_state(prrn_of(SHAPE).init(0))
    start = jax.tree.map(lambda x: x + np.float32(1e-3) if x.ndim else x + 11, start)
    for parallel in ("auto", "jit"):
        stepper, batch = stepper_for(replace(config, train=replace(train, parallel=parallel)), {}, start)
        assert stepper.advance(batch)()["gradient_norm"] > config.loss.fidelity  # and so is clipped
        states.append(stepper.state())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3 * np.abs(b).max() + 1e-7), *states)
