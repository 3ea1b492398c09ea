"""Remove real rain from photos: PRRN and MPRain (IJCAI 2024) in JAX and Flax."""

__version__ = "0.1.0"
