"""The weights file: safetensors, with the model's shape and what it learned in the metadata."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from prrn_jax.degrade.recipe import Recipe
from prrn_jax.errors import UserError
from prrn_jax.media.writing import write_file
from prrn_jax.model import atmosphere
from prrn_jax.model.functional import Params, prrn
from prrn_jax.model.shape import ModelShape
from prrn_jax.records import from_dict

FORMAT_VERSION = 1
FILE_NAME = "weights.safetensors"
SHIPPED = Path(__file__).with_name("small.safetensors")
_MAX_WINDOW, _MAX_HALO = 128, 4096
_AS_WRITTEN = "Use the file as `prrn train` wrote it."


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


def save_weights(path: Path, weights: Weights, *, overwrite: bool = False) -> None:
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
    write_file(path, data[:8] + header.ljust(size) + data[8 + size :], overwrite=overwrite)


def _require_plausible(path: Path, weights: Weights) -> None:
    """Refuse metadata that asks for more than the file holds, before a network of that size is built."""
    shape, params = weights.shape, weights.params
    layers = sum(shape.convs + 2 * len(shape.windows[level]) for level in shape.levels)
    if layers > len(params) or shape.fewest_parameters > sum(value.size for value in params.values()):
        raise UserError(f"{path} holds weights of another shape than it declares: far fewer. {_AS_WRITTEN}")
    if max(max(sizes, default=0) for sizes in shape.windows) > _MAX_WINDOW or shape.halo > _MAX_HALO:
        raise UserError(f"{path} declares windows or levels so large that no tile would fit in memory. {_AS_WRITTEN}")
    for name, value in (*params.items(), *(weights.atmosphere or {}).items()):
        if not np.isfinite(value).all():
            raise UserError(f"{path} is damaged: {name} holds NaN or infinity. Use other weights.")


def require_finite(output: np.ndarray) -> np.ndarray:
    """A network's output, unless it would come out as a black picture."""
    if not np.isfinite(output).all():
        raise UserError("The weights are damaged: their output overflows or is NaN. Use other weights.")
    return output


def _require_shapes(path: Path, params: Params, expected: dict[str, tuple[int, ...]]) -> None:
    for name in sorted(params.keys() | expected.keys()):
        found = params[name].shape if name in params else None
        if found != expected.get(name):
            raise UserError(
                f"{path} holds weights of another shape than it declares: {name} is {found or 'missing'}, "
                f"not {expected.get(name, 'absent')}. {_AS_WRITTEN}"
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
        _require_plausible(file, weights)
    except UserError:
        raise
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(
            f"{file} is damaged or not a prrn-jax weights file ({error}). Give a run's {FILE_NAME}."
        ) from error
    _require_shapes(file, params, prrn(weights.shape).shapes)
    if air:
        _require_shapes(file, air, atmosphere.blueprint().shapes)
    return weights
