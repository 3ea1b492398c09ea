"""Choosing the precision, the kernels, the micro-batch and rematerialisation for the devices at hand."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.model.kernels import CPU, PLAIN, Kernels, kernels_for
from prrn_jax.model.network import Network
from prrn_jax.model.softmax_kernels import FUSED_INPUT, attend
from prrn_jax.train.backend import on_any_host
from prrn_jax.train.devices import Devices
from prrn_jax.train.on_cores import CoreStepper
from prrn_jax.train.on_mesh import MeshStepper
from prrn_jax.train.step import Learner, State

log = logging.getLogger(__name__)
_CPU_MICRO_BATCH_BYTES = 2**30  # a CPU gains nothing from more, once it is well past its caches
_USABLE = 0.85  # of a device's memory; the rest is for the next batch, validation and the allocator's gaps
_USABLE_ON_CPU = 0.4  # the heap settles at over twice what the programs ask for
_FUSED = Kernels(attention="cudnn")


class Stepper(Protocol):
    """A run's state on its devices, with the compiled programs that advance it."""

    compiled: Any  # the largest of them

    def load(self, loaded: Any) -> Any:
        """Share out this host's slots of a batch, and finish them on the devices."""

    def advance(self, batch: Any) -> Callable[[], dict[str, float]]:
        """Start a step. The result waits for its metrics."""

    def state(self) -> State:
        """A copy on this host."""


def _gains_from_bfloat16(device: Any) -> bool:
    capability = str(getattr(device, "compute_capability", "0")).split(".")[0]
    return device.platform == "tpu" or (device.platform == "gpu" and capability.isdigit() and int(capability) >= 8)


def _crops(network: Network, count: int, side: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count, side, side, network.channels), jnp.float32)


def _traced_bytes_per_crop(learner: Learner, side: int) -> int:
    """What a CPU's forward pass keeps for the backward pass: a first guess that costs no compilation."""

    def kept(params: Any, images: jax.Array) -> Any:
        return jax.vjp(lambda p: learner.network(p, images, kernels=replace(CPU, winograd=False)), params)[1]

    saved = jax.eval_shape(kept, learner.network.abstract_params, _crops(learner.network, 1, side))
    passes = 2 if learner.objective.aligns else 1
    return passes * sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(saved))


@jax.jit(static_argnums=(0, 1))
def _fused_agrees_on(shape: tuple[int, ...], dtype: str) -> jax.Array:
    *_, heads, size, _ = shape
    qkv, bias = (
        jax.random.normal(jax.random.key(0), shape, dtype),
        jax.random.normal(jax.random.key(1), (heads, size, size)),
    )

    def results(kernels: Kernels) -> list[jax.Array]:
        output, pullback = jax.vjp(lambda x, b: attend(x, b, None, kernels), qkv, bias)
        return [x.astype(jnp.float32) for x in (output, *pullback(output))]

    pairs = zip(results(_FUSED), results(PLAIN), strict=True)
    return jnp.array([jnp.linalg.norm(a - b) < 0.05 * jnp.linalg.norm(b) for a, b in pairs]).all()


def fused_attention_agrees(network: Network, dtype: str, crops: int, side: int) -> bool:
    """Whether cuDNN's attention runs on these crops and matches XLA's, gradients included. Its limits vary by card."""
    forward = partial(network, kernels=replace(_FUSED, dtype=dtype))
    try:
        equations = jax.make_jaxpr(forward)(network.abstract_params, _crops(network, crops, side)).eqns
        inputs: Any = [equation.invars[0].aval for equation in equations if equation.params.get("name") == FUSED_INPUT]
        return bool(inputs) and all(_fused_agrees_on(shape, dtype) for shape in {x.shape for x in inputs})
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


def _choices(learner: Learner, devices: Devices, side: int) -> list[tuple[int, bool]]:
    """Each (crops at once, rematerialised) that the settings allow, from the fastest to the leanest."""
    train, share = learner.train, devices.share
    sizes = [size for size in range(share, 0, -1) if share % size == 0]
    if train.micro_batch:
        sizes = [min(train.micro_batch, share)]
        if share % sizes[0]:
            raise UserError(f"train.micro_batch ({sizes[0]}) must divide the {share} crops that each device gets.")
    elif devices.all[0].platform == "cpu":
        most = max(_CPU_MICRO_BATCH_BYTES // _traced_bytes_per_crop(learner, side), 1)
        sizes = [size for size in sizes if size <= most]
    last_resort = [(sizes[-1], True)] if train.remat == "auto" and learner.network.tunable else []
    return [(size, train.remat == "on" and learner.network.tunable) for size in sizes] + last_resort


def fitting_steppers(
    learner: Learner, devices: Devices, side: int, build: Callable[[Learner], Stepper]
) -> Iterator[tuple[Learner, Stepper]]:
    """The fastest way through crops of this `side` that fits by its program's own analysis, then ever leaner ones."""
    device, limit, choices = devices.all[0], _memory_limit(devices), _choices(learner, devices, side)
    dtype = learner.train.precision if learner.network.tunable else "float32"
    if dtype == "auto":
        dtype = "bfloat16" if _gains_from_bfloat16(device) else "float32"
    per_crop = 0.0  # by the last program that was too large
    for size, remat in choices:
        leanest = (size, remat) == choices[-1]
        if not leanest and on_any_host(size * per_crop > limit):
            continue
        fused = device.platform == "gpu" and not on_any_host(
            not fused_attention_agrees(learner.network, dtype, size, side)
        )
        kernels = replace(_FUSED if fused else kernels_for(device.platform), dtype=dtype, remat=remat)
        fitted = replace(learner, micro_batches=devices.share // size, kernels=kernels)
        try:
            stepper = build(fitted)
        except Exception as error:
            if not out_of_memory(error):  # as a TPU's compiler says of a program that is too large
                raise
            continue
        needed = _bytes_needed(stepper.compiled)
        if leanest or not on_any_host(needed > limit):
            yield fitted, stepper
        else:
            log.info("%d crop(s) at once would take %s, of %s.", size, progress.size(needed), progress.size(limit))
            per_crop = needed / size
        del stepper  # and its state on the devices
    raise UserError(
        "A step does not fit the device's memory. Leave train.micro_batch and train.remat at their defaults, "
        "stop what else uses the device, or lower --config.data.crop."
    )


def new_stepper(learner: Learner, devices: Devices, state: State, finish: Callable[[Any], Any], like: Any) -> Stepper:
    """A stepper that starts at `state`, for the batches that `finish` makes of loaded ones `like` this."""
    return (CoreStepper if devices.parallel == "cores" else MeshStepper)(learner, devices, state, finish, like)
