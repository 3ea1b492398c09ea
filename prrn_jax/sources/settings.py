"""The settings of a run's data."""

from dataclasses import dataclass
from typing import NamedTuple


class Ingredient(NamedTuple):
    """What a config says of one kind of source, as `data.<kind>_dir` and `data.<kind>_share`."""

    kind: str
    folder: str = ""
    share: float = 1.0  # relative to those of the others that have a folder


@dataclass(frozen=True)
class Data:
    """What to learn from."""

    ingredients: tuple[Ingredient, ...] = ()  # with no folder at all, built-in scenes
    rehearsal: float = 0.0  # of the pairs' share, how much is fresh rain on their ground truth and on built-in scenes
    real_dir: str = ""  # unpaired real rain, for the student
    real_set: str = "real_rain"  # the builder that reads `real_dir`
    dry_clips_dir: str = ""  # footage with no rain, for the video network
    sequences: int = 1200  # that are stored for it
    cache_dir: str = ""  # TFDS's data_dir
    recipe: str = "paper"  # the rain, before any changes in `rain`
    target: str = "clean"
    fresh: bool = False  # new rain at every step, in place of stored pairs
    pairs: int = 0  # stored training pairs; 0 is 5,000 from photos and 192 from built-in scenes
    scenes: int = 0  # built-in scenes beside the photos
    depth_model: str = ""  # an ONNX file or Hugging Face name, for photos without a depth map
    max_side: int = 1024  # larger clean photos are reduced to this
    beam: bool = False
    crop: int = 128
    turns: bool = True  # quarter turns of pairs and real photos, beside flips
    reuse: int = 1  # steps for which a decoded photo is cropped again

    def folder_of(self, kind: str) -> str:
        """`data.<kind>_dir`."""
        return next((ingredient.folder for ingredient in self.ingredients if ingredient.kind == kind), "")
