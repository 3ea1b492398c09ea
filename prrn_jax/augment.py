"""Rain on any picture, in one call."""

import operator
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import cv2
import jax
import numpy as np

from prrn_jax.degrade import RECIPES, Recipe, Scene, Weather, draw, render
from prrn_jax.degrade.pipeline import has_rain
from prrn_jax.errors import UserError
from prrn_jax.media import depth as depth_maps
from prrn_jax.media import pixels as px
from prrn_jax.media.images import shrink
from prrn_jax.media.kinds import ImageT, changed

_CANVASES = (256, 512)  # the sides that are compiled
_OVERLAP = 128  # of two tiles, which fade into each other across its middle
_FADE = 32
_PRIOR_SIDE = 256
_TRIES = 8  # weathers drawn at once, of which the first with any rain is taken


@cache
def _first_process() -> int:
    return os.getpid()


@jax.jit(static_argnames="recipe")
def _rainy_weather(words: jax.Array, recipe: Recipe) -> Weather:
    keys = jax.random.split(jax.random.wrap_key_data(words, impl="threefry2x32"), _TRIES)
    weathers = jax.vmap(lambda key: draw(key, replace(recipe, untouched_chance=0.0)))(keys)
    first = jax.vmap(has_rain)(weathers).argmax()
    return jax.tree.map(lambda leaf: leaf[first], weathers)


@jax.jit
def _rainy(scene: Scene, weather: Weather) -> jax.Array:
    return render(scene, weather).rainy


def _spans(length: int, side: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Each tile's pixels along one axis, and its share of each of them."""
    starts = range(0, max(length - _OVERLAP, 1), side - _OVERLAP)
    rising = np.clip((np.arange(side, dtype=np.float32) + 0.5 - _OVERLAP / 2) / _FADE + 0.5, 0, 1)
    for start in starts:
        share = np.minimum(rising if start else 1, rising[::-1] if start != starts[-1] else np.ones(side, np.float32))
        yield slice(start, start + side), share[: length - start]


def _depth_for(rgb: np.ndarray, depth: np.typing.ArrayLike | None, rng: np.random.Generator) -> np.ndarray:
    if depth is None:
        return cv2.resize(depth_maps.prior(255 * shrink(rgb, _PRIOR_SIDE), rng), rgb.shape[1::-1])
    given = px.to_float(np.asarray(depth))
    if given.shape != rgb.shape[:2] or not 0 <= given.min() <= given.max() <= 1:
        raise UserError(f"depth must have the upright picture's shape {rgb.shape[:2]}, from 0 (near) to 1 (far).")
    return given


def _rain_on(pixels: np.ndarray, seed: int, recipe: Recipe, depth: np.typing.ArrayLike | None) -> np.ndarray:
    colours, rng = px.colour_channels(pixels), np.random.default_rng(seed % 2**64)
    rgb = np.ascontiguousarray(np.broadcast_to(px.to_float(pixels[..., :colours]), (*pixels.shape[:2], 3)))
    weather = _rainy_weather(rng.integers(2**32, size=2, dtype=np.uint32), recipe)
    distances = _depth_for(rgb, depth, rng)
    overview = np.asarray(Scene.whole(rgb, distances).overview)
    distances = np.minimum(distances, overview[..., 3].max())  # so that every tile finds the same farthest point
    side = next((side for side in _CANVASES if side >= max(distances.shape)), _CANVASES[-1])
    rainy = np.zeros_like(rgb)
    for rows, row_share in _spans(rgb.shape[0], side):
        for columns, column_share in _spans(rgb.shape[1], side):
            height, width = len(row_share), len(column_share)
            image, tile_depth = (
                cv2.copyMakeBorder(array[rows, columns], 0, side - height, 0, side - width, cv2.BORDER_REFLECT)
                for array in (rgb, distances)
            )
            scene = Scene(image, tile_depth, overview, np.float32([rows.start, columns.start]))  # type: ignore[arg-type]
            tile = np.asarray(_rainy(scene, weather))[:height, :width]
            rainy[rows, columns] += tile * np.outer(row_share, column_share)[..., None]
    result = np.array(pixels, order="C")
    result[..., :colours] = px.from_float(rainy if colours == 3 else rainy.mean(-1, keepdims=True), pixels.dtype)
    return result


def add_rain(
    image: ImageT, seed: int = 0, recipe: str | Recipe = "wide", depth: np.typing.ArrayLike | None = None
) -> ImageT:
    """Lay synthetic rain over a uint8, uint16 or float array (grey, RGB or RGBA) or a PIL image, of any size.

    The same `seed` gives the same rain. `recipe` is a name in `degrade.RECIPES`, or a `degrade.Recipe`. `depth` is an
    (h, w) array from 0, near, to 1, far; without it, depth is guessed. The result has the input's kind, shape and type.
    """
    if _first_process() != os.getpid():
        raise RuntimeError('JAX would hang in a forked process. Give the DataLoader multiprocessing_context="spawn".')
    if not isinstance(recipe, Recipe) and recipe not in RECIPES:
        raise UserError(f"There is no recipe {recipe!r}. Choose one of {', '.join(RECIPES)}.")
    chosen = recipe if isinstance(recipe, Recipe) else RECIPES[recipe]
    return changed(image, lambda pixels: _rain_on(pixels, operator.index(seed), chosen, depth))
