"""The weights file: safetensors, with the model's shape and what it learned in the metadata."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from prrn_jax.degrade.recipe import Recipe
from prrn_jax.errors import UserError
from prrn_jax.media.files import atomic
from prrn_jax.model import atmosphere
from prrn_jax.model.functional import Params, prrn
from prrn_jax.model.shape import ModelShape
from prrn_jax.records import from_dict

FORMAT_VERSION = 1
FILE_NAME = "weights.safetensors"
SHIPPED = Path(__file__).with_name("small.safetensors")


@dataclass(frozen=True)
class Weights:
    """A trained model."""

    shape: ModelShape
    params: Params
    recipe: Recipe
    target: str
    atmosphere: Params | None = None
    fingerprints: tuple[int, ...] = ()  # of the photos that it was trained on


def locate(path: str | Path | None) -> Path:
    """The file that `--weights` or `init_from` means: itself, a run's folder, or by default the shipped weights."""
    file = SHIPPED if path is None or path == "shipped" else Path(path)
    file = file / FILE_NAME if file.is_dir() else file
    if not file.is_file():
        raise UserError(f"There are no weights at {file}. Give a .safetensors file, or the folder of a trained run.")
    return file


def save_weights(path: Path, weights: Weights) -> None:
    entries = {"prrn": weights.params, "atmosphere": weights.atmosphere or {}}
    tensors = {
        f"{entry}/{name}": np.ascontiguousarray(value) for entry in entries for name, value in entries[entry].items()
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": json.dumps(dataclasses.asdict(weights.shape)),
        "recipe": json.dumps(dataclasses.asdict(weights.recipe)),
        "target": weights.target,
        "fingerprints": " ".join(f"{value:016x}" for value in sorted(set(weights.fingerprints))),
    }
    # safetensors orders the metadata at random; sorted, equal weights make equal files.
    data = safetensors.numpy.save(tensors, metadata)
    size = int.from_bytes(data[:8], "little")
    header = json.dumps(json.loads(data[8 : 8 + size]), sort_keys=True, separators=(",", ":")).encode()
    with atomic(path) as partial:
        partial.write_bytes(data[:8] + header.ljust(size) + data[8 + size :])


def _require_shapes(path: Path, params: Params, expected: dict[str, tuple[int, ...]]) -> None:
    for name in sorted(params.keys() | expected.keys()):
        found = params[name].shape if name in params else None
        if found != expected.get(name):
            raise UserError(
                f"{path} holds weights of another shape than it declares: {name} is {found or 'missing'}, "
                f"not {expected.get(name, 'absent')}. Use the file as `prrn train` wrote it."
            )


def load_weights(path: str | Path | None = None) -> Weights:
    file = locate(path)
    try:
        with safetensors.safe_open(file, "numpy") as reader:
            metadata, names = reader.metadata() or {}, reader.keys()
            if int(metadata["format_version"]) > FORMAT_VERSION:
                raise UserError(f"{file} has format version {metadata['format_version']}. Upgrade prrn-jax to read it.")
            params, air = (
                {name.removeprefix(entry): reader.get_tensor(name) for name in names if name.startswith(entry)}
                for entry in ("prrn/", "atmosphere/")
            )
        weights = Weights(
            shape=from_dict(ModelShape, json.loads(metadata["model"])),
            params=params,
            recipe=from_dict(Recipe, json.loads(metadata["recipe"])),
            target=metadata["target"],
            atmosphere=air or None,
            fingerprints=tuple(int(value, 16) for value in metadata["fingerprints"].split()),
        )
    except UserError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{file} is damaged or not a prrn-jax weights file ({error}). Give a run's {FILE_NAME}."
        ) from error
    _require_shapes(file, params, prrn(weights.shape).shapes)
    if air:
        _require_shapes(file, air, atmosphere.blueprint().shapes)
    return weights
