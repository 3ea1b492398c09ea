"""Choosing the precision, the kernels, the micro-batch and rematerialisation for the devices at hand."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.model.attend import attend
from prrn_jax.model.functional import prrn
from prrn_jax.model.kernels import CPU, PLAIN, Kernels, kernels_for
from prrn_jax.train.backend import on_any_host
from prrn_jax.train.config import Config
from prrn_jax.train.devices import Devices
from prrn_jax.train.on_cores import CoreStepper
from prrn_jax.train.on_mesh import MeshStepper
from prrn_jax.train.step import Execution, State

log = logging.getLogger(__name__)
_CPU_MICRO_BATCH_BYTES = 2**30  # a CPU gains nothing from more, once it is well past its caches
_USABLE = 0.85  # of a device's memory; the rest is for the next batch, validation and the allocator's gaps
_USABLE_ON_CPU = 0.4  # the heap settles at over twice what the programs ask for
_FUSED = Kernels(attention="cudnn")


class Stepper(Protocol):
    """A run's state on its devices, with the compiled programs that advance it."""

    compiled: Any  # the largest of them

    def load(self, raw: Any) -> Any:
        """Share out this host's slots of a batch, and finish them on the devices."""

    def advance(self, batch: Any) -> Callable[[], dict[str, float]]:
        """Start a step. The result waits for its metrics."""

    def state(self) -> State:
        """A copy on this host."""


def _gains_from_bfloat16(device: Any) -> bool:
    capability = str(getattr(device, "compute_capability", "0")).split(".")[0]
    return device.platform == "tpu" or (device.platform == "gpu" and capability.isdigit() and int(capability) >= 8)


def _traced_bytes_per_crop(config: Config) -> int:
    """What a CPU's forward pass keeps for the backward pass: a first guess that costs no compilation."""
    blueprint, side = prrn(config.model), config.data.crop

    def kept(params: Any, images: jax.Array) -> Any:
        return jax.vjp(lambda p: blueprint.bind(p, replace(CPU, winograd=False))(images), params)[1]

    params = {name: jax.ShapeDtypeStruct(shape, jnp.float32) for name, shape in blueprint.shapes.items()}
    saved = jax.eval_shape(kept, params, jax.ShapeDtypeStruct((1, side, side, 3), jnp.float32))
    passes = 2 if config.stage == "student" else 1
    return passes * sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(saved))


def fused_attention_agrees(config: Config, dtype: str, crops: int) -> bool:
    """Whether cuDNN's attention runs on this many crops and matches XLA's, gradients included. Its limits vary."""
    shape = config.model

    @jax.jit(static_argnums=(0, 1, 2))
    def agrees(windows: int, size: int, depth: int) -> jax.Array:
        qkv = jax.random.normal(jax.random.key(0), (crops, windows, 3, shape.heads, size, depth), dtype)
        bias = jax.random.normal(jax.random.key(1), (shape.heads, size, size))

        def results(kernels: Kernels) -> list[jax.Array]:
            output, pullback = jax.vjp(lambda x, b: attend(x, b, None, kernels), qkv, bias)
            return [x.astype(jnp.float32) for x in (output, *pullback(output))]

        pairs = zip(results(_FUSED), results(PLAIN), strict=True)
        return jnp.array([jnp.linalg.norm(a - b) < 0.05 * jnp.linalg.norm(b) for a, b in pairs]).all()

    side = math.ceil(config.data.crop / shape.grid) * shape.grid
    layers = {
        ((side // shape.stride(level) // window) ** 2, window**2, shape.widths[level] // shape.heads)
        for level, windows in enumerate(shape.windows)
        for window in windows
    }
    try:
        return all(agrees(*layer) for layer in layers)
    except Exception:  # JAX, XLA and cuDNN each refuse in their own way
        return False


def _memory_limit(devices: Devices) -> float:
    """The bytes that a program may take on each device."""
    device = devices.all[devices.local * jax.process_index()]
    if device.platform == "cpu":
        return _USABLE_ON_CPU * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / devices.local
    return _USABLE * (device.memory_stats() or {}).get("bytes_limit", math.inf)


def _bytes_needed(compiled: Any) -> int:
    sizes = compiled.memory_analysis()
    if sizes is None:
        return 0
    inputs_and_outputs = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return inputs_and_outputs + sizes.temp_size_in_bytes


def out_of_memory(error: BaseException) -> bool:
    """Whether JAX raised this for want of a device's memory."""
    return isinstance(error, RuntimeError | ValueError) and "RESOURCE_EXHAUSTED" in str(error)


def _choices(config: Config, devices: Devices) -> list[tuple[int, bool]]:
    """Each (crops at once, rematerialised) that the settings allow, from the fastest to the leanest."""
    train, share = config.train, devices.share
    sizes = [size for size in range(share, 0, -1) if share % size == 0]
    if train.micro_batch:
        sizes = [min(train.micro_batch, share)]
        if share % sizes[0]:
            raise UserError(f"train.micro_batch ({sizes[0]}) must divide the {share} crops that each device gets.")
    elif devices.all[0].platform == "cpu":
        most = max(_CPU_MICRO_BATCH_BYTES // _traced_bytes_per_crop(config), 1)
        sizes = [size for size in sizes if size <= most]
    last_resort = [(sizes[-1], True)] if train.remat == "auto" else []
    return [(size, train.remat == "on") for size in sizes] + last_resort


def fitting_steppers(
    config: Config, devices: Devices, build: Callable[[Execution], Stepper]
) -> Iterator[tuple[Execution, Stepper]]:
    """The fastest way to step that fits the memory by its compiled program's analysis, then ever leaner ones."""
    device, limit, choices = devices.all[0], _memory_limit(devices), _choices(config, devices)
    dtype = config.train.precision
    if dtype == "auto":
        dtype = "bfloat16" if _gains_from_bfloat16(device) else "float32"
    per_crop = 0.0  # by the last program that was too large
    for size, remat in choices:
        leanest = (size, remat) == choices[-1]
        if not leanest and on_any_host(size * per_crop > limit):
            continue
        fused = device.platform == "gpu" and not on_any_host(not fused_attention_agrees(config, dtype, size))
        execution = Execution(devices.share // size, dtype, remat, _FUSED if fused else kernels_for(device.platform))
        try:
            stepper = build(execution)
        except Exception as error:
            if not out_of_memory(error):  # as a TPU's compiler says of a program that is too large
                raise
            continue
        needed = _bytes_needed(stepper.compiled)
        if leanest or not on_any_host(needed > limit):
            yield execution, stepper
        else:
            log.info("%d crop(s) at once would take %s, of %s.", size, progress.size(needed), progress.size(limit))
            per_crop = needed / size
        del stepper  # and its state on the devices
    raise UserError(
        "A step does not fit the device's memory. Leave train.micro_batch and train.remat at their defaults, "
        "stop what else uses the device, or lower --config.data.crop."
    )


def new_stepper(
    config: Config, devices: Devices, execution: Execution, state: State, finish: Callable[[Any], Any], like: Any
) -> Stepper:
    """A stepper that starts at `state`, for the batches that `finish` makes of loaded ones `like` this."""
    return (CoreStepper if devices.parallel == "cores" else MeshStepper)(
        config, devices, execution, state, finish, like
    )
