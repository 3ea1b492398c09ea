"""TFDS builders. Importing this package registers them."""

from prrn_jax.datasets.benchmarks import REAL_BUILDERS
from prrn_jax.datasets.clips import LiftedClips
from prrn_jax.datasets.mp_rain import CleanPhotos, MpRain
from prrn_jax.datasets.own_photos import RainPairs, RealRain

__all__ = ["REAL_BUILDERS", "CleanPhotos", "LiftedClips", "MpRain", "RainPairs", "RealRain"]
