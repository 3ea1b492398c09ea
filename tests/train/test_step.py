from dataclasses import replace
from functools import cache

import jax
import numpy as np
import optax
import pytest
from scipy.special import rel_entr, softmax
from skimage.metrics import structural_similarity

from prrn_jax.datasets.loader import Batch
from prrn_jax.errors import UserError
from prrn_jax.model.functional import prrn
from prrn_jax.model.shape import TINY
from prrn_jax.train import losses, optimizer
from prrn_jax.train import step as steps
from prrn_jax.train.config import Config, Loss, Train
from prrn_jax.train.devices import Devices
from prrn_jax.train.overrides import load_config
from prrn_jax.train.planning import plan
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
    rate = optimizer.schedule(Config(train=Train(steps=100)))
    assert [rate(done) for done in (0, 59, 60, 99)] == pytest.approx([5e-4, 5e-4, 2.5e-4, 2.5e-4])
    assert Config().steps == 216_667


def test_warm_up_and_cool_down():
    rate = optimizer.schedule(Config(train=Train(steps=100, learning_rate=1.0, milestones=(), warmup=4, cooldown=0.2)))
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
        model = prrn(SHAPE).bind(params)
        (output, codes), (_, real_codes) = model(BATCH.input), model(BATCH.real)
        alignment = losses.alignment_loss(*map(losses.code_distributions, (real_codes, codes)))
        return 20 * losses.reconstruction_loss(
            output, BATCH.target, Loss(), rainy=BATCH.input
        ) + 1000 * alignment, alignment

    (value, alignment), grads = jax.jit(jax.value_and_grad(loss, has_aux=True))(prrn(SHAPE).init(0))
    assert 1000 * alignment > 0.5  # large enough to show an error
    return float(value), grads


@pytest.mark.parametrize(
    ("parallel", "count", "execution"),
    [
        ("jit", 1, steps.Execution()),
        ("jit", 4, steps.Execution()),
        ("pmap", 4, steps.Execution()),
        ("jit", 2, steps.Execution(micro_batches=2, remat=True)),
    ],
)
def test_devices_and_micro_batches_agree(monkeypatch, parallel, count, execution):
    monkeypatch.setattr(steps, "optimizer", lambda config: optax.sgd(1.0))  # so that the update is the gradient
    config = replace(STUDENT, train=replace(STUDENT.train, parallel=parallel, devices=count))
    devices, params = Devices(config), prrn(SHAPE).init(0)
    update = devices.map_step(steps.make_step(config, execution))
    state, metrics = devices.fetch(update(devices.replicate(steps.initial_state(config, params)), devices.split(BATCH)))
    value, grads = reference()
    assert metrics["loss"] == pytest.approx(value, rel=1e-4)
    for name, grad in grads.items():  # the weight of 1000 magnifies float32's rounding to several 1e-6
        np.testing.assert_allclose(params[name] - state.params[name], grad, atol=1e-4 * np.abs(grad).max() + 2e-5)


def test_a_batch_that_does_not_divide_is_refused():
    with pytest.raises(UserError, match="6 can't be divided among 4"):
        Devices(Config(train=Train(batch_size=6)))
    with pytest.raises(UserError, match="micro_batch"):
        plan(Config(model=SHAPE, train=Train(micro_batch=3)), jax.devices()[0], 4)


class Gpu:
    platform, compute_capability = "gpu", "8.9"

    def __init__(self, gigabytes):
        self.memory_stats = lambda: {"bytes_limit": gigabytes * 2**30}


def test_the_plan_fits_the_device():
    config = Config(model=replace(Config().model, levels=(0,)))
    assert plan(config, Gpu(80), 12) == steps.Execution(1, "bfloat16", False)
    assert plan(config, Gpu(3), 12).micro_batches > 1
    assert plan(config, Gpu(0.1), 12) == steps.Execution(12, "bfloat16", True)
    assert plan(config, jax.devices()[0], 12).dtype == "float32"


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_for_accelerators(monkeypatch, platform):
    monkeypatch.setattr(jax, "default_backend", lambda: {"cuda": "gpu"}.get(platform, platform))
    config = replace(load_config("teacher:small"), stage="student")
    step = jax.vmap(steps.make_step(config, steps.Execution(1, "bfloat16", True)), (None, 0), axis_name=steps.AXIS)
    params = prrn(config.model).init(0)
    state = steps.State(np.int32(0), params, jax.eval_shape(optimizer.optimizer(config).init, params), params)
    images = jax.ShapeDtypeStruct((1, 2, 32, 32, 3), np.float32)
    exported = jax.export.export(jax.jit(lambda *a: jax.tree.leaves(step(*a))), platforms=[platform])(
        state, Batch(*[images] * 3)
    )
    assert "bf16" in exported.mlir_module()
    assert {str(value.dtype) for value in exported.out_avals} == {"float32", "int32"}
