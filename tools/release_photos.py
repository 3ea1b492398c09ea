"""The clean pictures of a release: the given photos, and further crops of the places that look most like rain."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from prrn_jax import progress
from prrn_jax.infer.derainer import Derainer
from prrn_jax.media.files import list_images
from prrn_jax.media.flow import grey
from prrn_jax.media.images import Picture, read_rgb, shrink, write_picture
from prrn_jax.video.clips import list_clips
from prrn_jax.weights import STREAKS, Weights

_MAX_SIDE = 1024  # as `data.max_side` has it
_COARSE_JPEG = 20  # a mean quantisation step of luma, as at quality 83
_HARD_SHARE = 0.25  # of the photos give a further crop
_HARD_SIDE = 288
_FRAMES = 10  # from each dry clip


def _versions(path: Path) -> Iterator[np.ndarray]:
    """The photo, reduced if its JPEG blocks would tell it from the rain on it. A large one also gives its quarters."""
    photo = read_rgb(path)
    with Image.open(path) as image:
        coarse = np.mean(getattr(image, "quantization", {0: 0})[0]) > _COARSE_JPEG
    if coarse:
        photo = shrink(photo, round(0.72 * max(photo.shape)))
    yield shrink(photo, _MAX_SIDE)
    if max(photo.shape) > 1.5 * _MAX_SIDE:
        yield from (quarter for half in np.array_split(photo, 2) for quarter in np.array_split(half, 2, axis=1))


def _frames(folder: Path) -> Iterator[np.ndarray]:
    for clip in list_clips(folder):
        step = max(clip.length() // _FRAMES, 1)
        yield from itertools.islice(clip.frames(), 0, step * _FRAMES, step)


def _most_damaged(photo: np.ndarray, derained: np.ndarray) -> tuple[float, tuple[slice, ...]]:
    """How much a model changes a dry photo at its worst place, and that place."""
    damage = cv2.blur((grey(photo) - grey(derained)) ** 2, (_HARD_SIDE // 2,) * 2)
    centre = np.unravel_index(damage.argmax(), damage.shape)
    corner = np.clip(np.subtract(centre, _HARD_SIDE // 2), 0, np.maximum(np.subtract(damage.shape, _HARD_SIDE), 0))
    return float(damage.max()), tuple(slice(at, at + _HARD_SIDE) for at in corner)


def gather_photos(folder: Path, clean_dir: Path, dry_clips: Path | None, weights: Weights) -> None:
    """Fill `folder`, unless that is done. The hard places are those that the streak network of `weights` damages most.

    It acts without the judge, which would spare most photos and so leave nothing to choose by.
    """
    if folder.exists():
        return
    partial, paths = folder.with_suffix(".partial"), []
    pictures = itertools.chain(*map(_versions, list_images(clean_dir)), _frames(dry_clips) if dry_clips else ())
    for number, picture in enumerate(pictures):
        paths.append(partial / f"all/{number}.png")
        write_picture(paths[-1], Picture(picture), overwrite=True)
    found, derain = {}, Derainer(Weights({STREAKS: weights.parts[STREAKS]})).each
    with progress.bar("finding what looks like rain", len(paths)) as advance:
        for path, derained in zip(paths, derain(map(read_rgb, paths)), strict=True):
            found[path] = _most_damaged(read_rgb(path), derained)
            advance()
    for path in sorted(paths, key=lambda path: -found[path][0])[: round(_HARD_SHARE * len(paths))]:
        write_picture(partial / "hard" / path.name, Picture(read_rgb(path)[found[path][1]]), overwrite=True)
    partial.rename(folder)
