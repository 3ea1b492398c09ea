"""The clean pictures that MPRain is made from, and the rain that is laid over whole ones."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import jax
import numpy as np

from prrn_jax.datasets.reside import list_clean_photos
from prrn_jax.datasets.scenes import make_scene
from prrn_jax.degrade import Recipe, Sample, Scene, Weather, draw, render
from prrn_jax.media import depth as depth_maps
from prrn_jax.media.files import file_digest, printable
from prrn_jax.media.images import read_rgb, shrink
from prrn_jax.media.pixels import from_float, to_float

log = logging.getLogger(__name__)
SCENE_SIDE = 384
_CANVAS_STEP = 256  # photos are padded to a multiple of this, so that few shapes are compiled


@dataclass(frozen=True)
class Photo:
    """A photo, or a built-in scene if it has no path."""

    name: str
    identity: str  # a digest of the photo's contents, or the scene's number, in hexadecimal
    path: Path | None = None
    depth_map: Path | None = None
    depth_model: Path | None = None

    @property
    def seed(self) -> int:
        """Of its prior and its rains."""
        return int(self.identity[:8], 16)

    @property
    def files(self) -> list[Path]:
        """Its own, if it has one."""
        return [self.path] if self.path else []

    @property
    def depth_source(self) -> str:
        """Where its depth comes from, in words."""
        if self.path is None:
            return "true depth"
        return "maps" if self.depth_map else "estimator" if self.depth_model else "prior"

    def load(self, max_side: int) -> tuple[np.ndarray, np.ndarray]:
        """8-bit RGB and depth."""
        if self.path is None:
            image, depth = make_scene(self.seed, SCENE_SIDE)
            return shrink(image, max_side), shrink(depth, max_side)
        image = shrink(read_rgb(self.path), max_side)
        if self.depth_map:
            return image, depth_maps.read_map(self.depth_map, image)
        if self.depth_model:
            return image, depth_maps.estimate(self.depth_model, image)
        return image, depth_maps.prior(image, np.random.default_rng(self.seed))


def list_scenes(numbers: range) -> list[Photo]:
    """The built-in scenes with these numbers."""
    return [Photo(f"scene-{number:04d}", f"{number:08x}") for number in numbers]


def list_photos(folder: Path, *, depth_model: str = "") -> list[Photo]:
    """The clean photos below `folder`, each once."""
    model = depth_maps.model_file(depth_model) if depth_model else None
    sources: dict[str, Photo] = {}
    for path in list_clean_photos(folder):
        try:
            identity = file_digest(path)
        except OSError as error:
            log.warning("Skipped. Can't read %s: %s.", path, error.strerror)
            continue
        name = printable(path.relative_to(folder).as_posix())
        sources.setdefault(identity, Photo(name, identity, path, depth_maps.find_map(path, folder), model))
    return list(sources.values())


def share_out(sources: list[Photo], total: int) -> list[tuple[Photo, int]]:
    """How many of `total` samples each source gives, as evenly as can be."""
    ordered = sorted(sources, key=lambda source: source.identity)[:total]
    return [(source, len(range(index, total, len(ordered)))) for index, source in enumerate(ordered)]


@jax.jit(static_argnames="recipe")
def _draw(numbers: jax.Array, recipe: Recipe) -> Weather:
    key = jax.random.key(0)
    for number in numbers:
        key = jax.random.fold_in(key, number)
    return draw(key, recipe)


_render = jax.jit(render)


def _on_canvas(scene: Scene, side: int) -> Scene:
    """The scene mirrored out to one of a few sizes, of which none exceeds `side` unless that is 0."""
    below, right = (min(-n % _CANVAS_STEP, side - n if side else _CANVAS_STEP) for n in scene.depth.shape)
    image, depth = (cv2.copyMakeBorder(x, 0, below, 0, right, cv2.BORDER_REFLECT) for x in scene[:2])
    return scene._replace(image=image, depth=depth)


def rain_on(
    source: Photo, recipe: Recipe, *, count: int, seed: int, max_side: int, first: int = 0, side: int = 0
) -> Iterator[Sample]:
    """`count` 8-bit samples of a photo, from number `first` on. They depend on the photo and `seed` alone.

    With a `side`, each is a random part of at most that size, with the haze and exposure of the whole photo.
    """
    image, depth = source.load(max_side)
    whole = Scene.whole(to_float(image), depth)
    height, width = (min(length, side or length) for length in depth.shape)
    for index in range(first, first + count):
        numbers = np.array([seed, source.seed, index], np.uint32)
        top, left = np.random.default_rng(numbers).integers(np.subtract(depth.shape, (height, width)) + 1)
        part = np.s_[top : top + height, left : left + width]
        scene = _on_canvas(whole._replace(image=whole.image[part], depth=whole.depth[part]), side)
        sample = _render(scene, _draw(numbers, recipe))
        rainy, rain_free = (from_float(np.asarray(picture)[:height, :width]) for picture in sample[:2])
        yield Sample(rainy, rain_free, image[part], depth[part])  # type: ignore[arg-type]
