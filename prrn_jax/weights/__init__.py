"""Trained models, and their file."""

from prrn_jax.weights.file import FILE_NAME, load_weights, locate, save_weights
from prrn_jax.weights.parts import ATMOSPHERE, DROPS, JUDGE, STREAKS, VIDEO, Part, Weights

__all__ = [
    "ATMOSPHERE",
    "DROPS",
    "FILE_NAME",
    "JUDGE",
    "STREAKS",
    "VIDEO",
    "Part",
    "Weights",
    "load_weights",
    "locate",
    "save_weights",
]
