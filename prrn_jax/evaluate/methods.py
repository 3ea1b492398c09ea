"""What is compared: our weights, other methods' folders, and the brighten-only control."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.infer.derainer import Controls, Derainer
from prrn_jax.media.files import file_digest, list_images, named_path
from prrn_jax.media.images import encode_png, read_rgb
from prrn_jax.media.pairing import match, require_same_size
from prrn_jax.model.user_network import user_network
from prrn_jax.records import digest
from prrn_jax.weights import ATMOSPHERE, FILE_NAME, load_weights, locate


class Method(Protocol):
    """A row of the report, with the fingerprints of the photos that it was trained on."""

    name: str
    fingerprints: Sequence[int]
    parameters: int | None  # if it is run here

    def covers(self, test_set: TestSet) -> bool:
        """Whether it has outputs for this set."""

    def identity(self, path: Path) -> object:
        """Changes whenever the output for this input may."""

    def output(self, path: Path, rainy: np.ndarray) -> np.ndarray:
        """Its 8-bit RGB for the picture `rainy`, which was read from `path`."""


class Model:
    """A weights file."""

    def __init__(self, name: str, weights: str | None, dehaze: float, networks: Sequence[str] = ()) -> None:
        own = {user_network(given): Path(given.rpartition(":")[0]).expanduser() for given in networks}
        self.name, self._derainer, self._dehaze = name, Derainer(load_weights(weights), list(own)), dehaze
        self._derainer.check(Controls(dehaze=dehaze))
        self._digest = file_digest(locate(weights))
        self._digest += "".join(file_digest(own[used]) for used in self._derainer.networks.values() if used in own)
        self.fingerprints: Sequence[int] = self._derainer.weights.fingerprints
        self.parameters: int | None = sum(
            part.size for name, part in self._derainer.weights.parts.items() if name != ATMOSPHERE or dehaze
        )
        self._clips: dict[Path, tuple[TestSet, str]] = {}
        self._folder = cache(TemporaryDirectory)

    def attached(self, sets: Sequence[TestSet]) -> "Model":
        """Itself, once it knows which pictures are frames of a clip, and so are derained together."""
        for clip in (test_set for test_set in sets if test_set.is_clip):
            self._clips |= dict.fromkeys(clip.inputs, (clip, digest(list(map(file_digest, clip.inputs)))))
        return self

    def covers(self, test_set: TestSet) -> bool:
        """Every set."""
        return True

    def identity(self, path: Path) -> object:
        """The digests of the weights, of any network's file and of any clip, and the dehazing."""
        return self._digest, self._dehaze, *self._clips.get(path, ())[1:]

    def output(self, path: Path, rainy: np.ndarray) -> np.ndarray:
        """The derained picture."""
        if path not in self._clips:
            return self._derainer(rainy, dehaze=self._dehaze)
        clip, name = self._clips[path]
        files = [Path(self._folder().name, f"{name}-{number}.png") for number in range(len(clip.inputs))]
        if not files[-1].exists():
            for file, frame in zip(
                files, self._derainer.frames(map(read_rgb, clip.inputs), dehaze=self._dehaze), strict=True
            ):
                file.write_bytes(encode_png(frame))
        return read_rgb(files[clip.inputs.index(path)])


def models(weights: Sequence[str], dehaze: float, networks: Sequence[str] = ()) -> list[Model]:
    """Models named as in `NAME=W`, or else for their run or file, or by their whole path where that is ambiguous."""
    given = [
        ("", entry) if Path(entry).exists() or "=" not in entry else named_path("--weights", entry) for entry in weights
    ]
    files = [locate(path).absolute() for _, path in given]
    short = [file.parent.name if file.name == FILE_NAME else file.stem for file in files]
    return [
        Model(name or (path if short.count(brief) > 1 or path == "shipped" else brief), path, dehaze, networks)
        for (name, path), brief in zip(given, short, strict=True)
    ]


@dataclass
class Outputs:
    """Another method's finished pictures: a subfolder for each set, or the pictures of one set."""

    name: str
    folder: Path
    fingerprints: Sequence[int] = ()
    parameters: int | None = None
    _files: dict[Path, Path] = field(default_factory=dict)

    def attached(self, sets: Sequence[TestSet]) -> "Outputs":
        """Itself, once it has found every output, before any work is done."""
        places = [(s, self.folder / s.name) for s in sets if (self.folder / s.name).is_dir()]
        if not places and len(sets) > 1:
            list_images(self.folder)  # names a missing or empty folder
            raise UserError(f"{self.folder} needs a subfolder for each set that it covers, such as {sets[0].name}/.")
        for test_set, place in places or [(only, self.folder) for only in sets]:
            self._files |= dict(match(test_set.inputs, test_set.root, list_images(place), place, spare_others=True))
        return self

    def covers(self, test_set: TestSet) -> bool:
        """The sets that `attached` found outputs for."""
        return test_set.inputs[0] in self._files

    def identity(self, path: Path) -> object:
        """The digest of the output's file."""
        return file_digest(self._files[path])

    def output(self, path: Path, rainy: np.ndarray) -> np.ndarray:
        """The finished picture, which must have the input's size."""
        picture = read_rgb(self._files[path])
        require_same_size(self._files[path], picture.shape, path, rainy.shape)
        return picture


def brighten_like(rainy: np.ndarray, output: np.ndarray) -> np.ndarray:
    """The control: the input under the one gamma that gives it the output's mean luma."""

    def weighted_histogram(rgb: np.ndarray) -> np.ndarray:
        return np.array([0.299, 0.587, 0.114]) @ [np.bincount(rgb[..., c].ravel(), minlength=256) for c in range(3)]

    gammas = 2.0 ** np.array(sorted(np.linspace(-4, 4, 4001), key=abs))  # of equal fits, the one nearest 1 wins
    curves = np.rint(255 * (np.arange(256) / 255) ** gammas[:, None])
    misfit = np.abs(curves @ weighted_histogram(rainy) - np.arange(256) @ weighted_histogram(output))
    return curves[misfit.round(3).argmin()].astype(np.uint8)[rainy]
