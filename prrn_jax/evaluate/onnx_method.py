"""Someone else's ONNX model as a method."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from prrn_jax.errors import UserError, import_extra
from prrn_jax.evaluate.sets import TestSet
from prrn_jax.media.files import file_digest
from prrn_jax.media.onnx_models import open_onnx
from prrn_jax.media.pixels import from_float, to_float

_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_LARGEST_MULTIPLE = 256
_WANTED = (
    "It must take one float RGB picture in [0, 1], as NCHW or NHWC with free height and width, and give one like it."
)


class OnnxModel:
    """Its layout and the number that its sizes must be multiples of are found by trying it."""

    fingerprints: Sequence[int] = ()

    def __init__(self, name: str, file: Path) -> None:
        if not file.is_file():
            raise UserError(f"The model {file} does not exist.")
        self.name, self._file, self._digest = name, file, file_digest(file)
        self._session = open_onnx(file, name=str(file))
        weights = (
            import_extra("onnx", extra="onnx", purpose=str(file)).load(file, load_external_data=False).graph.initializer
        )
        self.parameters: int | None = sum(math.prod(array.dims) for array in weights if array.data_type in (1, 10, 11))
        entry, *others = self._session.get_inputs() or [None]
        if entry is None or others or len(self._session.get_outputs()) != 1:
            self._refuse(
                f"has {len(self._session.get_inputs())} input(s) and {len(self._session.get_outputs())} output(s)"
            )
        if entry.type not in _TYPES or len(entry.shape) != 4:
            self._refuse(f"takes {entry.type} of shape {entry.shape}")
        self._entry, self._channels_first = entry, entry.shape[3] != 3
        channels, *sides = entry.shape[1:] if self._channels_first else (entry.shape[3], *entry.shape[1:3])
        if any(isinstance(side, int) for side in sides) or (isinstance(channels, int) and channels != 3):
            self._refuse(f"takes only the shape {entry.shape}")
        self._multiple = self._least_multiple()

    def _refuse(self, cause: str) -> None:
        raise UserError(f"{self._file} {cause}. {_WANTED}")

    def _run(self, image: np.ndarray) -> np.ndarray:
        """Of (h, w, 3) floats. Whatever goes wrong is a `ValueError`."""
        batch = (image.transpose(2, 0, 1) if self._channels_first else image)[None].astype(_TYPES[self._entry.type])
        try:
            (output,) = self._session.run(None, {self._entry.name: batch})
        except Exception as error:  # ONNX Runtime's own share no base
            raise ValueError(f"fails on {batch.shape}: {str(error).splitlines()[0][:200]}") from error
        if np.shape(output) != batch.shape:
            raise ValueError(f"gives {np.shape(output)} for {batch.shape}")
        if not -2 < output.min() <= output.max() < 8:
            self._refuse(f"gives values from {output.min():g} to {output.max():g}")
        return output[0].transpose(1, 2, 0) if self._channels_first else output[0]

    def _least_multiple(self) -> int:
        failure = None
        for multiple in range(1, _LARGEST_MULTIPLE + 1):
            count = -(-64 // multiple)
            try:
                for rows, columns in ((count, count + 1), (count + 1, count)):
                    self._run(np.full((rows * multiple, columns * multiple, 3), 0.5))
            except UserError:
                raise
            except ValueError as error:
                failure = error if multiple == 64 else failure
            else:
                return multiple
        raise UserError(f"{self._file} {failure}. {_WANTED}")

    def covers(self, test_set: TestSet) -> bool:
        """Every set."""
        return True

    def identity(self, path: Path) -> object:
        """The digest of its file."""
        return self._digest

    def output(self, path: Path, rainy: np.ndarray) -> np.ndarray:
        """The picture is mirrored out to a size that the model takes."""
        height, width, _ = rainy.shape
        padded = np.pad(
            to_float(rainy), ((0, -height % self._multiple), (0, -width % self._multiple), (0, 0)), "symmetric"
        )
        try:
            return from_float(self._run(padded)[:height, :width].astype(np.float32))
        except ValueError as error:
            raise error if isinstance(error, UserError) else UserError(f"With {path}, {self._file} {error}.") from None
