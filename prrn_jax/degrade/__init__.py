"""MPRain's degradation (paper §2), as pure JAX functions.

`draw` picks one weather from a recipe, `render` applies it, and `degrade` does both.
"""

from prrn_jax.degrade.pipeline import Sample, Scene, Weather, degrade, draw, render
from prrn_jax.degrade.recipe import RECIPES, Recipe

__all__ = ["RECIPES", "Recipe", "Sample", "Scene", "Weather", "degrade", "draw", "render"]
