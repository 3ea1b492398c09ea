"""Frames with their aligned neighbours, from which the video network learns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import jax
import numpy as np

from prrn_jax.datasets import CleanPhotos, LiftedClips
from prrn_jax.datasets.sequences import LENGTH, SIDE, RainySequences
from prrn_jax.errors import UserError
from prrn_jax.media.flow import places_of, warped
from prrn_jax.model.video import unstacked
from prrn_jax.sources.rendered import SPLITS, photo_settings
from prrn_jax.sources.source import Catalogue, Supply
from prrn_jax.video.neighbours import REACH, Frame, stacked


def _changed(neighbours: list[np.ndarray], change: Callable[[np.ndarray, int], np.ndarray]) -> list[np.ndarray]:
    """Each by its distance in frames. Copies stay copies: they tell the network that a neighbour is missing."""
    results: dict[bytes, np.ndarray] = {}
    contents = [neighbour.tobytes() for neighbour in neighbours]
    for number, (neighbour, content) in enumerate(zip(neighbours, contents, strict=True)):
        if content not in results:
            results[content] = change(neighbour, 1 + number // 2)
    return [results[content] for content in contents]


def _less_sure(stack: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With the photo model's results as they are on rain that it did not learn from: too timid, or too bold."""
    level, spread = rng.uniform(0, 0.9) if rng.random() < 0.7 else rng.uniform(1.1, 1.8), rng.uniform(0, 0.4)
    of_scene = level + rng.normal(0, spread, (4, 4))

    def weakened(given: np.ndarray, derained: np.ndarray) -> np.ndarray:
        patches = np.maximum(of_scene + rng.normal(0, spread / 2, of_scene.shape), 0).astype(np.float32)
        strength = cv2.resize(patches, given.shape[1::-1])
        removed = given.astype(np.float32) - cv2.cvtColor(derained, cv2.COLOR_RGB2GRAY)
        return cv2.add(derained, cv2.merge([(1 - strength) * removed] * 3), dtype=cv2.CV_8U)

    frame, photo, *neighbours = unstacked(stack)
    own = weakened(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), photo)
    others = _changed(neighbours, lambda n, _: np.dstack([weakened(n[..., 3], n[..., :3]), n[..., 3]]))
    return np.dstack([frame, own, *others])


def _less_alike(stack: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With neighbours as they are where real things move fast: out of place, blurred, and otherwise lit."""
    slip, shading, blur = np.exp(rng.uniform(np.log([0.2, 0.004, 0.2]), np.log([10, 0.1, 2])))

    def field(cells: int, channels: int) -> np.ndarray:
        coarse = rng.standard_normal((cells, cells, channels), np.float32)
        return np.atleast_3d(cv2.resize(coarse, stack.shape[1::-1], interpolation=cv2.INTER_CUBIC))

    moving, cells = np.clip(2 * field(3, 1) + rng.uniform(-1, 4), 0, 1), int(rng.integers(2, 10))

    def departure() -> np.ndarray:
        return np.dstack([field(cells, 2), field(2, 1)])  # finer light would be the very look of defocused rain

    shared = rng.uniform(0, 1.5) * departure()  # or the frame would be just the neighbours' mean

    def unlike(neighbour: np.ndarray, distance: int) -> np.ndarray:
        astray = moving * (shared + distance**0.5 * departure())
        seen = warped(neighbour, places_of(np.float32(slip) * astray[..., :2])).astype(np.float32)
        seen += moving * (cv2.GaussianBlur(seen, (0, 0), blur * rng.uniform(0.1, 1)) - seen)
        return cv2.convertScaleAbs(seen * np.exp(np.float32(shading) * astray[..., 2:]))

    frame, photo, *neighbours = unstacked(stack)
    return np.dstack([frame, photo, *_changed(neighbours, unlike)])


@dataclass(frozen=True)
class FrameStacks:
    """A `Source` of one frame of a sequence, with its neighbours as further channels."""

    records: Sequence[Any]
    crop: int
    unsure_chance: float = 0.0  # of `_less_sure`
    unlike_chance: float = 0.0  # of `_less_alike`

    def cut(self, record: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A part of a frame's stack and of its truth, mirrored at times."""
        index = int(np.clip(rng.normal(LENGTH / 2, 2.5), 0, LENGTH - 1))  # more often one that has all its neighbours
        backwards, forwards = (None, *record["backwards"]), (*record["forwards"], None)
        near = {
            n - index: Frame(record["rainy"][n], record["derained"][n], backwards[n], forwards[n])
            for n in range(max(index - REACH, 0), min(index + REACH + 1, LENGTH))
        }
        top, left = rng.integers(SIDE - self.crop + 1, size=2).tolist()
        part, mirror = np.s_[top : top + self.crop, left : left + self.crop], rng.choice([1, -1])
        stack = stacked(near, part)
        stack = _less_sure(stack, rng) if rng.random() < self.unsure_chance else stack
        stack = _less_alike(stack, rng) if rng.random() < self.unlike_chance else stack
        return stack[:, ::mirror], record["target"][index][part][:, ::mirror]

    def finish(self, cut: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        """Convert them to float."""
        return cut[0] / 255, cut[1] / 255


def open_sequences(folder: str, catalogue: Catalogue) -> list[Supply]:
    """Sequences made from the photos in `folder`, with the dry clips and the lifted rain that the settings name."""
    data = catalogue.data
    if data.crop > SIDE:
        raise UserError(f"The video network's data.crop can be at most {SIDE}, not {data.crop}.")
    photos = catalogue.take(CleanPhotos(**photo_settings(folder, catalogue)))
    lifted = (
        catalogue.take(LiftedClips(folder=clips, **catalogue.cache)) if (clips := data.folder_of("clips")) else None
    )
    settings = {"dry_clips": data.dry_clips_dir, "weights": catalogue.init_from, "count": data.sequences}
    builder = catalogue.take(RainySequences(photos=photos, lifted=lifted, **settings, **catalogue.cache))  # type: ignore[arg-type]
    train, validation = (builder.records(split) for split in SPLITS)
    varied = FrameStacks(train, data.crop, unsure_chance=0.4, unlike_chance=0.3)
    return [Supply("sequences", varied, FrameStacks(validation, data.crop))]
