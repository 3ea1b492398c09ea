"""Random crops and their augmentation. Each is a pure function of its record and its generator."""

from collections.abc import Sequence

import cv2
import numpy as np

from prrn_jax.degrade import Scene
from prrn_jax.media.pixels import from_float, to_float
from prrn_jax.sources.decoys import with_decoys


def crop_together(pictures: Sequence[np.ndarray], size: int, rng: np.random.Generator, *, turns: bool) -> np.ndarray:
    """The same crop and flip of each picture, and the same quarter turns if `turns`. Small ones are mirrored out."""
    top, left = (rng.integers(max(side - size, 0) + 1) for side in pictures[0].shape[:2])
    crops = np.stack([picture[top : top + size, left : left + size] for picture in pictures])
    crops = np.pad(crops, ((0, 0), (0, size - crops.shape[1]), (0, size - crops.shape[2]), (0, 0)), "symmetric")
    crops = crops[:, :, :: rng.choice([1, -1])]
    return np.rot90(crops, int(rng.integers(4)) if turns else 0, (1, 2))


def _textured_corner(image: np.ndarray, span: int, rng: np.random.Generator) -> tuple[int, int]:
    """The busiest of up to three places: flat crops teach little about what is not rain."""

    def texture(corner: tuple[int, int]) -> float:
        green = image[corner[0] : corner[0] + span : 2, corner[1] : corner[1] + span, 1]
        return float(np.abs(np.diff(green.astype(np.int16), append=green[:, -1:])).mean())

    rows, columns = (rng.integers(max(side - span, 0) + 1, size=rng.choice([1, 1, 3])) for side in image.shape[:2])
    return max(zip(rows.tolist(), columns.tolist(), strict=False), key=texture)


def _recolouring(rng: np.random.Generator) -> np.ndarray:
    """A 3x4 matrix that changes saturation, cast, contrast and, at times, the channels' order or sign."""
    saturation = rng.choice([0.0, 1.0, rng.uniform(0.3, 1.3)], p=[0.04, 0.46, 0.5])
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([[0.299, 0.587, 0.114]])
    mix = mix[rng.permutation(3)] if rng.random() < 0.2 else mix
    gain, lift = (rng.uniform(0.7, 1.3), rng.uniform(-0.12, 0.04)) if rng.random() < 0.5 else (1.0, 0.0)
    gain, lift = (-gain, 1 - lift) if rng.random() < 0.08 else (gain, lift)
    return np.hstack([gain * mix, np.full((3, 1), lift)])


def varied_crop(
    parts: Sequence[np.ndarray], span: int, size: int, rng: np.random.Generator, *, any_way_up: bool = False
) -> np.ndarray:
    """Squares of `span` pixels from 8-bit pictures, all scaled to `size`, flipped, tinted and exposed alike."""
    crops = crop_together(parts, span, rng, turns=any_way_up and rng.random() < 0.3)
    method = cv2.INTER_AREA if span > size else cv2.INTER_CUBIC
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.2)) * np.exp(rng.normal(0, 0.07, 3))
    curves = from_float(levels * rng.uniform(0.8, 1.15))[None]
    channels = rng.permutation(3) if rng.random() < 0.3 else np.arange(3)
    scaled = (cv2.resize(np.ascontiguousarray(crop), (size, size), interpolation=method) for crop in crops)
    return np.stack([cv2.LUT(crop, curves)[..., channels] for crop in scaled])


def crop_scene(image: np.ndarray, depth: np.ndarray, size: int, rng: np.random.Generator) -> Scene:
    """A crop of a clean photo for fresh rain: scaled, turned, flipped and recoloured before any rain falls."""
    zoom = 1.0 if rng.random() < 0.35 else np.exp(rng.uniform(np.log(0.4), np.log(1.3)))
    span = min(round(size / zoom), max(min(depth.shape), size))
    top, left = _textured_corner(image, span, rng)
    turn = rng.choice([0, 90, 180, 270, rng.uniform(0, 360)], p=[0.45, 0.15, 0.1, 0.15, 0.15])
    rotation = cv2.getRotationMatrix2D(((size - 1) / 2,) * 2, turn, 1)
    mirror, colours = rng.choice([1, -1]), _recolouring(rng)

    def cut(array: np.ndarray) -> np.ndarray:
        array = to_float(array[top : top + span, left : left + span][:, ::mirror])
        array = cv2.copyMakeBorder(array, 0, span - array.shape[0], 0, span - array.shape[1], cv2.BORDER_REFLECT)
        array = cv2.resize(array, (size, size), interpolation=cv2.INTER_AREA if span > size else cv2.INTER_CUBIC)
        if turn % 90 == 0:
            return np.ascontiguousarray(np.rot90(array, int(turn) // 90))
        return cv2.warpAffine(array, rotation, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    overview = np.array(Scene.whole(image, depth).overview, np.float32)
    overview[..., :3] = np.clip(cv2.transform(overview[..., :3] / 255, colours), 0, 1)
    crop = with_decoys(cv2.transform(cut(image), colours), rng)
    return Scene(np.clip(crop, 0, 1), np.clip(cut(depth), 0, 1), overview)  # type: ignore[arg-type]
