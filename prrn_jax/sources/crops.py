"""Random crops and their augmentation. Each is a pure function of its record and its generator."""

from collections.abc import Sequence

import cv2
import numpy as np

from prrn_jax.degrade import Scene
from prrn_jax.media.pixels import from_float, to_float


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


def _add_lamps(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lights with a glow, in a row. Clean photos have few, and a model would take them for drops."""
    rows, columns = np.indices(image.shape[:2], np.float32)
    radius, glow, colour = np.exp(rng.uniform(0.3, 2.3)), rng.uniform(0.7, 2.0), rng.uniform((0.9, 0.5, 0.2), 1)
    place, step = rng.uniform(0.2, 0.8, 2) * len(image), rng.normal(0, (2, 6)) * radius + (0, 2 * radius)
    for y, x in place + np.arange(rng.integers(1, 4))[:, None] * step:
        light = rng.uniform(1.2, 3) * (1 + ((rows - y) ** 2 + (columns - x) ** 2) / radius**2) ** -(glow + 0.5)
        image = image + light[..., None] * colour
    return image.astype(np.float32)


def _tiled(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A bit of the crop repeated over a wall or floor, in perspective: what is regular is not rain."""
    size = len(image)
    top, left = rng.integers(size // 2, size=2)
    bit = image[top:, left:][: rng.integers(2, size // 2 + 2), : rng.integers(2, size // 2 + 2)]
    bit = np.clip(bit.mean() + (bit - bit.mean()) * rng.uniform(1, 3), 0, 1)
    period = np.exp(rng.uniform(np.log(4), np.log(40), 2))
    cell = cv2.resize(bit, (2 * period).astype(int).tolist(), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:  # a frame or joint
        cell[: rng.integers(0, len(cell) // 2)] = cell[:, : rng.integers(1, cell.shape[1] // 2)] = rng.random() ** 2
    view = np.vstack([cv2.getRotationMatrix2D((0, 0), rng.normal(0, 30), 1), [*rng.uniform(-0.17, 0.3, 2) / size, 1]])
    view[0, 1] += rng.normal(0, 0.4)
    wall = cv2.warpPerspective(
        cell, view, (2 * size, 2 * size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_WRAP
    )
    share = rng.uniform(0.6, 1)
    return (share * cv2.resize(wall, (size, size), interpolation=cv2.INTER_AREA) + (1 - share) * image).astype("f4")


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
    crop = cv2.transform(cut(image), colours)
    crop = _tiled(crop, rng) if rng.random() < 0.07 else crop
    crop = _add_lamps(crop, rng) if rng.random() < 0.05 else crop
    return Scene(np.clip(crop, 0, 1), np.clip(cut(depth), 0, 1), overview)  # type: ignore[arg-type]
