"""Opening ONNX models."""

import os
from pathlib import Path
from typing import Any

from prrn_jax.errors import UserError, import_extra


def open_onnx(model: Path | bytes, *, name: str) -> Any:
    """An ONNX Runtime session on the CPU, with no telemetry. `name` stands for the model in messages."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = import_extra("onnxruntime", extra="onnx", purpose=name)
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # what it would print also comes as an error
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise UserError(f"{name} is not an ONNX model that can be run: {error}") from error
