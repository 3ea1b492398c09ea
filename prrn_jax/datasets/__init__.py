"""TFDS builders and the input pipeline. Importing this package registers the builders."""

from prrn_jax.datasets.benchmarks import REAL_BUILDERS
from prrn_jax.datasets.folders import RainPairs, RealRain
from prrn_jax.datasets.mp_rain import CleanPhotos, MpRain

__all__ = ["REAL_BUILDERS", "CleanPhotos", "MpRain", "RainPairs", "RealRain"]
