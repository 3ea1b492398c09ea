"""Choosing the precision, the micro-batch and rematerialisation for the devices at hand."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.model.attend import attend
from prrn_jax.model.functional import prrn
from prrn_jax.model.shape import ModelShape
from prrn_jax.train.config import Config
from prrn_jax.train.step import Execution

# A CPU gains nothing from a larger micro-batch once it is well past its caches.
_CPU_BUDGET = 2**30


def _gains_from_bfloat16(device: Any) -> bool:
    capability = str(getattr(device, "compute_capability", "0")).split(".")[0]
    return device.platform == "tpu" or (device.platform == "gpu" and capability.isdigit() and int(capability) >= 8)


def bytes_per_crop(config: Config, *, dtype: str, remat: bool) -> int:
    """What the forward pass keeps for the backward pass, found by tracing. Fusion makes the true figure lower."""
    blueprint, side = prrn(config.model), config.data.crop

    def kept(params: Any, images: jax.Array) -> Any:
        return jax.vjp(lambda p: blueprint.bind(p)(images, dtype=dtype, remat=remat), params)[1]

    params = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in blueprint.shapes.items()}
    saved = jax.eval_shape(kept, params, jax.ShapeDtypeStruct((1, side, side, 3), jnp.float32))
    passes = 2 if config.stage == "student" else 1
    return passes * sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(saved))


def fused_attention_agrees(shape: ModelShape, dtype: str) -> bool:
    """Whether cuDNN's attention runs here and matches XLA's, gradients included. Its limits vary by card."""

    @jax.jit(static_argnames="fused")
    def results(qkv: jax.Array, bias: jax.Array, *, fused: bool) -> list[jax.Array]:
        output, pullback = jax.vjp(lambda x, b: attend(x, b, None, fused=fused), qkv.astype(dtype), bias)
        return [x.astype(jnp.float32) for x in (output, *pullback(output))]

    rng = np.random.default_rng(0)
    for width, window in {
        (width, size) for width, sizes in zip(shape.widths, shape.windows, strict=True) for size in sizes
    }:
        qkv = rng.standard_normal((1, 4, 3, shape.heads, window**2, width // shape.heads), np.float32)
        bias = rng.standard_normal((shape.heads, window**2, window**2), np.float32)
        try:
            pairs = zip(results(qkv, bias, fused=True), results(qkv, bias, fused=False), strict=True)
            if not all(np.linalg.norm(a - b) < 0.05 * np.linalg.norm(b) for a, b in pairs):
                return False
        except Exception:
            return False
    return True


def plan(config: Config, device: Any, share: int) -> Execution:
    """How `device` should get through `share` crops."""
    train = config.train
    dtype = train.precision
    if dtype == "auto":
        dtype = "bfloat16" if _gains_from_bfloat16(device) else "float32"
    on_cpu = device.platform == "cpu"
    budget = _CPU_BUDGET if on_cpu else 0.6 * (device.memory_stats() or {}).get("bytes_limit", 8 * 2**30)

    remat = train.remat == "on"
    need = bytes_per_crop(config, dtype=dtype, remat=remat)
    if train.remat == "auto" and not on_cpu and need * max(train.micro_batch, 1) > budget:
        remat, need = True, bytes_per_crop(config, dtype=dtype, remat=True)
    fitting = [size for size in range(1, share + 1) if share % size == 0 and size * need <= budget]
    size = min(train.micro_batch, share) or max(fitting, default=1)
    if share % size:
        raise UserError(f"train.micro_batch ({size}) must divide the {share} crops that each device gets.")
    return Execution(
        share // size, dtype, remat, device.platform == "gpu" and fused_attention_agrees(config.model, dtype)
    )
