"""What a GPU or TPU would meet, lowered for it or simulated."""

import re
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MINI, prrn_of

from prrn_jax.errors import UserError
from prrn_jax.model.kernels import Kernels
from prrn_jax.model.softmax_kernels import attend
from prrn_jax.sources.feed import Batch
from prrn_jax.train import backend, fitting, optimizer
from prrn_jax.train import step as steps
from prrn_jax.train.config import Hosts, Loss, Train
from prrn_jax.train.devices import Devices
from prrn_jax.train.objectives import Student, Teacher
from prrn_jax.train.overrides import load_config
from prrn_jax.train.soap import scale_by_soap

GIB = 2**30


def plans(gigabytes, *, compiler_refuses=False, platform="gpu", **train):
    """The executions offered for a share of 12, if a crop takes 2 GiB, or 0.3 GiB when rematerialised."""
    device = SimpleNamespace(
        platform=platform, compute_capability="8.9", memory_stats=lambda: {"bytes_limit": gigabytes * GIB}
    )

    def build(execution):
        temporary = 12 // execution.micro_batches * (0.3 if execution.kernels.remat else 2) * GIB
        if compiler_refuses and temporary > gigabytes * GIB:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm")
        sizes = dict.fromkeys(("argument_size_in_bytes", "output_size_in_bytes", "alias_size_in_bytes"), 10**7)
        analysis = SimpleNamespace(temp_size_in_bytes=temporary, **sizes)
        return SimpleNamespace(compiled=SimpleNamespace(memory_analysis=lambda: analysis))

    learner = steps.Learner(prrn_of(MINI), Teacher(Loss()), Train(**train))
    return (execution for execution, _ in fitting.fitting_steppers(learner, Devices((device,), "jit", 12), 128, build))


@pytest.mark.parametrize("compiler_refuses", [False, True])
@pytest.mark.parametrize(
    ("gigabytes", "train", "expected"),
    [
        (80, {}, (1, False)),
        (16, {}, (2, False)),
        (3, {}, (12, False)),
        (1, {}, (12, True)),
        (2, {"remat": "on"}, (3, True)),
    ],
)
def test_the_plan_follows_the_compiled_programs_own_figures(gigabytes, train, expected, compiler_refuses):
    first = next(plans(gigabytes, compiler_refuses=compiler_refuses, platform="tpu", **train))
    assert (first.micro_batches, first.kernels.remat, first.kernels.dtype) == (*expected, "bfloat16")


def test_leaner_plans_follow_until_there_is_none():
    offered = plans(16, platform="tpu")
    assert [next(offered).micro_batches for _ in range(6)] == [2, 3, 4, 6, 12, 12]
    with pytest.raises(UserError, match="does not fit"):
        next(offered)
    with pytest.raises(UserError, match="micro_batch"):
        next(plans(80, micro_batch=5))


def test_the_real_analysis_is_read():
    compiled = jax.jit(lambda x: (x @ x) @ (x + 1)).lower(np.zeros((256, 256), np.float32)).compile()
    assert fitting._bytes_needed(compiled) >= 3 * 256 * 256 * 4


@pytest.mark.parametrize(
    ("crops", "fault", "usable"), [(2, "refuses", True), (12, "refuses", False), (12, "errs", False)]
)
def test_fused_attention_is_checked_at_the_runs_size(monkeypatch, crops, fault, usable):
    plain = jax.nn.dot_product_attention

    def cudnn(query, *rest, implementation):
        if len(query) > 100 and fault == "refuses":
            raise NotImplementedError
        return plain(query, *rest) * (0.5 if len(query) > 100 else 1)

    monkeypatch.setattr(jax.nn, "dot_product_attention", cudnn)
    assert fitting.fused_attention_agrees(prrn_of(MINI), "float32", crops, 32) is usable


def test_cudnn_is_never_given_more_windows_than_it_can_take(monkeypatch):
    given = []
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda query, *_, **__: given.append(len(query)) or query)
    for crops in (63, 64):
        qkv = jax.ShapeDtypeStruct((crops, 1024, 3, 4, 16, 16), jnp.bfloat16)
        jax.eval_shape(lambda x: attend(x, jnp.zeros((4, 16, 16)), None, Kernels(attention="cudnn")), qkv)
    assert given == [63 * 1024]


def test_a_failed_eigendecomposition_keeps_the_last_basis(monkeypatch):
    soap, rng = scale_by_soap(), np.random.default_rng(0)
    first, second = ({"kernel": rng.standard_normal((1, 1, 6, 4), np.float32)} for _ in range(2))
    _, before = jax.jit(soap.update)(first, soap.init(first))
    eigh = jnp.linalg.eigh
    monkeypatch.setattr(jnp.linalg, "eigh", lambda x: eigh(x * (jnp.nan if len(x) == 6 else 1)))
    updates, after = jax.jit(lambda *arguments: soap.update(*arguments))(second, before)
    np.testing.assert_array_equal(after.bases["kernel"][0], before.bases["kernel"][0])
    assert not np.allclose(after.bases["kernel"][1], before.bases["kernel"][1])
    assert np.isfinite(updates["kernel"]).all()


def test_soaps_products_ask_for_float32():
    soap, params = scale_by_soap(), {"kernel": np.zeros((3, 3, 6, 4), np.float32)}
    products = re.findall("dot_general.*", jax.jit(soap.update).lower(params, soap.init(params)).as_text())
    assert products
    assert all("[HIGHEST, HIGHEST]" in product for product in products)


@pytest.mark.parametrize(
    ("tasks", "nodes", "task", "visible", "expected"),
    [(2, 2, 0, "0,1,2,3", [0, 1, 2, 3]), (8, 2, 3, "0,1,2,3", [3]), (4, 2, 1, "4,5,6,7", [2, 3]), (8, 2, 3, "3", [0])],
)
def test_slurms_tasks_use_all_their_gpus(tasks, nodes, task, visible, expected):
    names = "SLURM_NTASKS", "SLURM_STEP_NUM_NODES", "SLURM_LOCALID", "CUDA_VISIBLE_DEVICES"
    assert backend.slurm_gpus(dict(zip(names, map(str, (tasks, nodes, task, visible)), strict=True))) == expected
    assert backend.slurm_gpus({}) is None


@pytest.mark.parametrize(
    ("driver", "platforms", "advice"), [(True, "cpu", "unset JAX_PLATFORMS"), (True, None, "[cuda]"), (False, None, "")]
)
def test_a_gpu_that_jax_does_not_use_is_pointed_out(monkeypatch, driver, platforms, advice):
    said = []
    monkeypatch.setattr(backend.shutil, "which", lambda name: driver and name)
    monkeypatch.setattr(backend.os, "environ", {"JAX_PLATFORMS": platforms})
    monkeypatch.setattr(backend.log, "warning", lambda text, *values: said.append(text % values))
    backend.start_backend(Hosts(), Train())
    assert len(said) == driver
    assert advice in "".join(said)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_for_accelerators(platform):
    config, kernels = load_config("teacher:small"), Kernels(dtype="bfloat16", remat=True)
    learner = steps.Learner(prrn_of(config.model), Student(config.loss), config.train, kernels=kernels)
    step, params = jax.vmap(learner.step, (None, 0), axis_name=steps.AXIS), learner.network.abstract_params
    state = steps.State(
        np.int32(0), params, jax.eval_shape(optimizer.optimizer(config.train, clip=1).init, params), params
    )
    images = jax.ShapeDtypeStruct((1, 2, 32, 32, 3), np.float32)
    exported = jax.export.export(jax.jit(lambda *a: jax.tree.leaves(step(*a))), platforms=[platform])(
        state, Batch(*[images] * 3)
    )
    assert "bf16" in exported.mlir_module()
    assert {str(value.dtype) for value in exported.out_avals} == {"float32", "int32"}
