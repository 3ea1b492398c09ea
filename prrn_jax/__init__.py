"""Remove real rain from photos: PRRN and MPRain (IJCAI 2024) in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prrn_jax.infer.derainer import Derainer, derain, load

__version__ = "0.1.0"
__all__ = ["Derainer", "derain", "load"]


def __getattr__(name: str) -> Any:
    # On first use, so that `prrn --help` does not wait for JAX.
    if name in __all__:
        return getattr(importlib.import_module("prrn_jax.infer.derainer"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
