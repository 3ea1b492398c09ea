"""What cameras and the web do to a photo: grain, enlargement, sharpening and JPEG."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from prrn_jax.degrade.chance import Dice, Image
from prrn_jax.degrade.recipe import CameraRecipe

# The quantisation tables of the JPEG standard (ITU-T T.81, annex K).
_LUMA_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA_STEPS = np.full((8, 8), 99)
_CHROMA_STEPS[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) * np.sqrt([1 / 8] + [1 / 4] * 7)[:, None]


class Camera(NamedTuple):
    """One photo's way from the sensor to a file."""

    grain: Array  # standard deviation
    colour_grain: Array  # share of it that differs between channels
    enlarge: Array  # 1 for none
    sharpen: Array
    jpeg_quality: Array  # 0 for none
    jpeg_offset: Array  # of the 8x8 blocks, as after a crop
    seed: Array


def draw_camera(dice: Dice, recipe: CameraRecipe) -> Camera:
    """Pick what happens to one photo after the rain."""
    return Camera(
        grain=dice.chance(recipe.grain_chance) * dice.log_uniform(recipe.grain) / 255,
        colour_grain=dice.uniform(),
        enlarge=jnp.where(dice.chance(recipe.enlarge_chance), dice.log_uniform(recipe.enlarge), 1),
        sharpen=dice.chance(recipe.sharpen_chance) * dice.uniform(recipe.sharpen),
        jpeg_quality=dice.chance(recipe.jpeg_chance) * dice.uniform(recipe.jpeg_quality),
        jpeg_offset=dice.chance(0.4) * dice.uniform((0, 8), 2).astype(jnp.int32),
        seed=dice.seed(),
    )


def _normalised(weights: Array) -> Array:
    return weights / jnp.maximum(weights.sum(1, keepdims=True), 1e-6)


def _separable(image: Image, rows: Array, columns: Array) -> Image:
    planes = jnp.matmul(rows, image.transpose(2, 0, 1), precision="highest")
    return jnp.matmul(planes, columns.T, precision="highest").transpose(1, 2, 0)


def _gaussian_matrix(size: int, sigma: ArrayLike) -> Array:
    steps = jnp.arange(size)
    return _normalised(jnp.exp(-0.5 * ((steps[:, None] - steps) / sigma) ** 2))


def blur(image: Image, sigma: ArrayLike) -> Image:
    """Gaussian blur."""
    return _separable(image, *(_gaussian_matrix(size, sigma) for size in image.shape[:2]))


def rescale(image: Image, *, enlarge: Array, sharpen: Array, corner: Array | None = None) -> Image:
    """The photo, or its tile at `corner`, as if taken at 1/`enlarge` of its size, enlarged and sharpened."""

    def matrix(size: int, start: ArrayLike) -> Array:
        steps, phase = jnp.arange(size), start / enlarge % 1
        t = jnp.abs(steps[:, None] / enlarge + phase - steps)  # from each pixel to each coarse pixel
        cubic = jnp.where(t < 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
        cubic = jnp.where((t < 2) & ((steps - phase) * enlarge < size), cubic, 0)
        unsharp = (1 + sharpen) * jnp.eye(size) - sharpen * _gaussian_matrix(size, enlarge)
        return jnp.linalg.multi_dot([unsharp, _normalised(cubic), _normalised(cubic.T)], precision="highest")

    return jnp.clip(_separable(image, *map(matrix, image.shape[:2], (0, 0) if corner is None else corner)), 0, 1)


def _quantise(planes: Float[Array, "c h w"], steps: Array) -> Float[Array, "c h w"]:
    count, height, width = planes.shape
    basis = np.kron(_DCT, _DCT).astype(np.float32)
    blocks = planes.reshape(count, height // 8, 8, width // 8, 8).swapaxes(2, 3)
    levels = jnp.round(jnp.matmul(blocks.reshape(-1, 64), basis.T, precision="highest") / steps.ravel())
    restored = jnp.matmul(levels * steps.ravel(), basis, precision="highest")
    return restored.reshape(blocks.shape).swapaxes(2, 3).reshape(planes.shape)


def jpeg(image: Image, *, quality: ArrayLike) -> Image:
    """JPEG compression with 4:2:0 chroma, on libjpeg's scale of quality."""
    height, width, _ = image.shape
    percent = jnp.where(jnp.asarray(quality) < 50, 5000 / jnp.maximum(quality, 1), 200 - 2 * quality)
    luma_steps, chroma_steps = (
        jnp.clip(jnp.floor((percent * table + 50) / 100), 1, 255) for table in (_LUMA_STEPS, _CHROMA_STEPS)
    )
    padded = jnp.pad(image, ((0, -height % 16), (0, -width % 16), (0, 0)), "edge") * 255 - 128
    planes = jnp.einsum("kc,hwc->khw", _TO_YCC, padded, precision="highest")
    luma = _quantise(planes[:1], luma_steps)
    chroma = sum(planes[1:, i::2, j::2] for i in (0, 1) for j in (0, 1)) * jnp.float32(0.25)
    chroma = _quantise(chroma, chroma_steps).repeat(2, axis=1).repeat(2, axis=2)
    restored = jnp.einsum("ck,khw->hwc", np.linalg.inv(_TO_YCC), jnp.concat([luma, chroma]), precision="highest")
    return jnp.clip((restored[:height, :width] + 128) / 255, 0, 1)
