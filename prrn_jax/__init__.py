"""Remove real rain from photos: PRRN and MPRain (IJCAI 2024) in JAX and Flax."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prrn_jax.augment import add_rain
    from prrn_jax.infer.derainer import Derainer, derain, derain_frames, load

__version__ = "0.2.0"
__all__ = ["Derainer", "add_rain", "derain", "derain_frames", "load"]


def __getattr__(name: str) -> Any:
    # On first use, so that `prrn --help` does not wait for JAX.
    if name in __all__:
        module = "augment" if name == "add_rain" else "infer.derainer"
        return getattr(importlib.import_module(f"prrn_jax.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
