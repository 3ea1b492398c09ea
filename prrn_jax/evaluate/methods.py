"""What is compared: our weights, other methods' folders, and the brighten-only control."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.infer.derainer import Controls, Derainer
from prrn_jax.media.files import file_digest, list_images
from prrn_jax.media.images import read_rgb
from prrn_jax.media.pairing import match, require_same_size
from prrn_jax.model.user_network import user_network
from prrn_jax.weights import FILE_NAME, load_weights, locate


class Method(Protocol):
    """A row of the report, with the fingerprints of the photos that it was trained on."""

    name: str
    fingerprints: Sequence[int]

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

    def covers(self, test_set: TestSet) -> bool:
        """Every set."""
        return True

    def identity(self, path: Path) -> object:
        """The digests of the weights and of any network's file, and the dehazing."""
        return self._digest, self._dehaze

    def output(self, path: Path, rainy: np.ndarray) -> np.ndarray:
        """The derained picture."""
        return self._derainer(rainy, dehaze=self._dehaze)


def models(weights: Sequence[str], dehaze: float, networks: Sequence[str] = ()) -> list[Model]:
    """Models named for their run or file, or by their whole path where that would be ambiguous."""
    files = [locate(path).absolute() for path in weights]
    short = [file.parent.name if file.name == FILE_NAME else file.stem for file in files]
    names = [
        path if short.count(name) > 1 or path == "shipped" else name for name, path in zip(short, weights, strict=True)
    ]
    return [Model(name, path, dehaze, networks) for name, path in zip(names, weights, strict=True)]


@dataclass
class Outputs:
    """Another method's finished pictures: a subfolder for each set, or the pictures of one set."""

    name: str
    folder: Path
    fingerprints: Sequence[int] = ()
    _files: dict[Path, Path] = field(default_factory=dict)

    def attach(self, sets: Sequence[TestSet]) -> None:
        """Find every output before any work is done."""
        places = [(s, self.folder / s.name) for s in sets if (self.folder / s.name).is_dir()]
        if not places and len(sets) > 1:
            list_images(self.folder)  # names a missing or empty folder
            raise UserError(f"{self.folder} needs a subfolder for each set that it covers, such as {sets[0].name}/.")
        for test_set, place in places or [(sets[0], self.folder)]:
            self._files |= dict(match(test_set.inputs, test_set.root, list_images(place), place, spare_others=True))

    def covers(self, test_set: TestSet) -> bool:
        """The sets that `attach` found outputs for."""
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
