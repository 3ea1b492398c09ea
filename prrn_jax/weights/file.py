"""The weights file: safetensors, with each part's architecture and what it learned from in the metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from prrn_jax.errors import UserError
from prrn_jax.media.writing import write_file
from prrn_jax.weights import version_1
from prrn_jax.weights.parts import Part, Weights

FORMAT_VERSION = 2
FILE_NAME = "weights.safetensors"
SHIPPED = Path(__file__).parents[1] / "infer" / "small.safetensors"
_PART_FIELDS = {"architecture": str, "settings": dict, "trained_on": dict}


def locate(path: str | Path | None) -> Path:
    """The file that `--weights` or `init_from` means: itself, a run's folder, or by default the shipped weights."""
    file = SHIPPED if path is None or path == "shipped" else Path(path)
    file = file / FILE_NAME if file.is_dir() else file
    if not file.is_file():
        raise UserError(f"There are no weights at {file}. Give a .safetensors file, or the folder of a trained run.")
    return file


def save_weights(path: Path, weights: Weights, *, overwrite: bool = False) -> None:
    """Write the file. Equal weights make equal files."""
    arrays = {
        f"{name}/{key}": np.array(value, order="C")
        for name, part in weights.parts.items()
        for key, value in part.params.items()
    }
    parts = {name: {field: getattr(part, field) for field in _PART_FIELDS} for name, part in weights.parts.items()}
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "parts": json.dumps(parts, sort_keys=True),
        "fingerprints": " ".join(f"{value:016x}" for value in sorted(set(weights.fingerprints))),
    }
    data = safetensors.numpy.save(arrays, metadata)
    size = int.from_bytes(data[:8], "little")
    # safetensors orders the metadata at random.
    header = json.dumps(json.loads(data[8 : 8 + size]), sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    write_file(path, data[:8] + header.encode().ljust(size) + data[8 + size :], overwrite=overwrite)


def _part(name: str, fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Part:
    if not all(isinstance(fields[field], kind) for field, kind in _PART_FIELDS.items()):
        raise ValueError(f"the description of {name}")
    params = {key.removeprefix(f"{name}/"): value for key, value in arrays.items() if key.startswith(f"{name}/")}
    return Part(params=params, **{field: fields[field] for field in _PART_FIELDS})


def load_weights(path: str | Path | None = None) -> Weights:
    """Read a file of any released version. Nothing is built or imported."""
    file = locate(path)
    try:
        with safetensors.safe_open(file, "numpy") as reader:
            metadata, names = reader.metadata() or {}, reader.keys()
            version = int(metadata["format_version"])
            if version > FORMAT_VERSION:
                raise UserError(f"{file} has format version {version}. Upgrade prrn-jax to read it.")
            arrays = {name: reader.get_tensor(name) for name in names}
        table, arrays = (
            version_1.upgraded(metadata, arrays) if version == 1 else (json.loads(metadata["parts"]), arrays)
        )
        parts = {name: _part(name, fields, arrays) for name, fields in table.items()}
        fingerprints = tuple(int(value, 16) for value in metadata["fingerprints"].split())
    except UserError:
        raise
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{file} is damaged or not a prrn-jax weights file ({error}). Give a run's {FILE_NAME}."
        ) from error
    for name, value in arrays.items():
        if not np.isfinite(value).all():
            raise UserError(f"{file} is damaged: {name} holds NaN or infinity. Use other weights.")
    return Weights(parts, fingerprints, str(file))
