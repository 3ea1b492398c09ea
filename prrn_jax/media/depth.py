"""Depth for a photo, in [0, 1] with 1 the farthest: from a map, an ONNX estimator or a prior."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np

from prrn_jax.errors import UserError, import_extra
from prrn_jax.media.images import read_picture
from prrn_jax.media.onnx_models import open_onnx

MAP_SUFFIXES = (".mat", ".npy", ".png")


def _resized(depth: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(depth.astype(np.float32), like.shape[1::-1], interpolation=cv2.INTER_LINEAR)


def _stretched(depth: np.ndarray) -> np.ndarray:
    return (depth - depth.min()) / max(np.ptp(depth), 1e-6)


def find_map(photo: Path, root: Path) -> Path | None:
    """The photo's map in a `depth` folder that lies in `root`, beside the photo, or beside RESIDE's `clear`."""
    relative = photo.relative_to(root)
    places = [root / "depth" / relative, photo.parent / "depth" / photo.name]
    for parent in photo.absolute().parents[:2]:
        if re.fullmatch(r"(.*[-_ ])?(clear|clean|images)", parent.name.lower()):
            # An archive unpacked into a folder of its own name gives depth/depth.
            places += [parent.parent / folder / photo.name for folder in ("depth", "depth/depth")]
    maps = (place.with_suffix(suffix) for place in places for suffix in MAP_SUFFIXES)
    return next((path for path in maps if path.is_file()), None)


def read_map(path: Path, photo: np.ndarray) -> np.ndarray:
    """A map of distances in any unit, at the photo's size."""
    try:
        if path.suffix == ".mat":
            with h5py.File(path) as file:
                depth = np.asarray(file["depth"]).T
        else:
            depth = np.load(path) if path.suffix == ".npy" else read_picture(path).pixels[..., 0]
    except (OSError, KeyError, ValueError, EOFError) as error:
        raise UserError(f"Can't read the depth map {path}: {error}") from error
    depth = depth[..., 0] if depth.ndim == 3 and depth.shape[-1] == 1 else depth
    if depth.ndim != 2 or not np.isfinite(depth).all() or depth.min() < 0:
        raise UserError(f"The depth map {path} must be a 2-D array of finite distances, none below 0.")
    if abs(np.log(depth.shape[0] * photo.shape[1] / (depth.shape[1] * photo.shape[0]))) > 0.1:
        raise UserError(f"The depth map {path} is {depth.shape[1]}x{depth.shape[0]}, which is not its photo's shape.")
    return _resized(depth / max(depth.max(), 1e-9), photo)


def model_file(name: str) -> Path:
    """An estimator's file, given as a path or as a Hugging Face repository with `onnx/model.onnx`."""
    if Path(name).is_file():
        return Path(name)
    if name.lower().endswith(".onnx"):
        raise UserError(f"The depth model {name} does not exist. Give an .onnx file or a Hugging Face name.")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = import_extra("huggingface_hub", extra="onnx", purpose="A depth model")
    try:
        return Path(hub.hf_hub_download(name, "onnx/model.onnx"))
    except Exception as error:
        raise UserError(
            f"Can't fetch the depth model {name} ({type(error).__name__}). Download its .onnx file and give that path."
        ) from error


@cache
def _session(model: Path) -> Any:
    return open_onnx(model, name=str(model))


def estimate(model: Path, photo: np.ndarray) -> np.ndarray:
    """Run an estimator that, like Depth Anything, takes ImageNet-normalised NCHW and gives inverse depth."""
    session = _session(model)
    entry = session.get_inputs()[0]
    size = [side if isinstance(side, int) else 518 for side in entry.shape[:1:-1]]
    scaled = cv2.resize(photo, size, interpolation=cv2.INTER_AREA) / 255
    batch = ((scaled - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)[None]
    inverse = session.run(None, {entry.name: batch.astype(np.float32)})[0]
    return 1 - _stretched(_resized(inverse.reshape(inverse.shape[-2:]), photo))


def prior(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ground plane with smooth random relief, snapped to the photo's edges by a guided filter."""
    height = len(photo)
    horizon = rng.uniform(0.1, 0.5)
    ground = 1 - np.clip((np.linspace(0, 1, height) - horizon) / (1 - horizon), 0, 1) ** 0.7
    relief = cv2.resize(rng.normal(size=(4, 5)), photo.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    depth = (ground[:, None] + 0.2 * relief).astype(np.float32)

    def mean(array: np.ndarray) -> np.ndarray:
        return cv2.blur(array, (max(photo.shape) // 8 + 1,) * 2)

    guide = photo.mean(-1, dtype=np.float32) / 255
    slope = (mean(guide * depth) - mean(guide) * mean(depth)) / (mean(guide**2) - mean(guide) ** 2 + 1e-3)
    return _stretched(mean(slope) * guide + mean(mean(depth) - slope * mean(guide)))
