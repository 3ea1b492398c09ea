"""The ways to compute one and the same network, of which each device has its fastest."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
from flax import nnx

# XLA's CPU compiler would drop the barriers of `kept` before it fuses, and hold many arrays at once for threads' sake.
CPU_COMPILER_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cse_barrier_expander",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


@dataclass(frozen=True)
class Kernels:
    """The choice changes a result only by rounding."""

    winograd: bool = False  # for convolutions in float32
    attention: Literal["at once", "in pieces", "cudnn"] = "at once"
    dtype: str = "float32"  # of the features
    remat: bool = False  # compute features again for the gradient, and store fewer


PLAIN = Kernels()
CPU = Kernels(winograd=True, attention="in pieces")


class Tunable(nnx.Module):
    """A module that heeds `kernels`, which `Network.bind` sets."""

    kernels = PLAIN


def kernels_for(platform: str) -> Kernels:
    """What is fast and sure to run on JAX's platform of this name."""
    return CPU if platform == "cpu" else PLAIN


def kept(x: jax.Array) -> jax.Array:
    """`x`, computed once and stored. Fused into what uses it, it might be computed again for each use."""
    return jax.lax.optimization_barrier(x)
