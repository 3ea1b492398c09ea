"""Loading a user's own network, and telling them where it breaks the contract of `network.py`."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx

from prrn_jax.errors import UserError
from prrn_jax.media.files import file_digest
from prrn_jax.model.network import Network, Params

USER = "user:"  # starts the architecture's name, which the class's name ends


@contextmanager
def _blamed_on(what: str, file: str, advice: str = "") -> Iterator[None]:
    """An error in the user's code, as one line with its place."""
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f" at line {lines[-1]}" if lines else ""
        cause = next(iter(str(error).strip().splitlines()), "")[:300].rstrip(".")
        raise UserError(f"{what}{place}: {type(error).__name__}: {cause}. {advice}".rstrip()) from error


@cache
def _imported(file: Path, digest: str) -> Any:
    spec = importlib.util.spec_from_file_location(f"prrn_user_{digest[:16]}", file)
    if spec is None or spec.loader is None:
        raise UserError(f"{file} is not a Python file. Name a network as FILE.py:CLASS.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(file.parent))  # for the files beside it
    try:
        with _blamed_on(f"{file} fails", str(file)):
            spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(file.parent))
    return module


def _class_named(name: str) -> Any:
    path, colon, class_name = name.rpartition(":")
    if not colon or not class_name.isidentifier():
        raise UserError(f"Name a network as FILE.py:CLASS, not {name!r}.")
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"The network's file {file} does not exist.")
    module = _imported(file.resolve(), file_digest(file))
    if not hasattr(module, class_name):
        raise UserError(f"{file} defines no {class_name}.")
    return getattr(module, class_name)


def _check_call(network: Network, file: str) -> None:
    name, grid = network.kind.__name__, network.grid
    images = jax.ShapeDtypeStruct((2, 33 * grid, 35 * grid, 3), np.float32)
    advice = f"If its sizes must be multiples of some number, declare that as {name}.grid."
    with _blamed_on(f"{name} fails on images of shape {images.shape}", file, advice):
        result = jax.eval_shape(lambda params, x: network.bind(params)(x), network.abstract_params, images)
    output, codes = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    if not hasattr(output, "shape"):
        raise UserError(f"{name} must return images, or images and codes, not a {type(result).__name__} like this.")
    if output.shape != images.shape:
        raise UserError(f"{name} must return images of its input's shape {images.shape}, not {output.shape}. {advice}")
    sides: tuple[int, ...] = tuple(getattr(codes, "shape", ()))
    if codes is not None and (len(sides) not in (2, 3) or sides[0] != 2):
        raise UserError(
            f"{name}'s codes must have the shape (b, c) or (b, branches, c), not {sides}. Average over h and w."
        )


@cache
def _checked(kind: Any) -> Network:
    name, file = kind.__name__, getattr(sys.modules.get(kind.__module__), "__file__", "")
    with _blamed_on(f"{name}(rngs=nnx.Rngs(0)) fails", file):
        network = Network(USER + name, kind, {})
    for fact, value, least in (("grid", network.grid, 1), ("halo", network.halo or 0, 0)):
        if not isinstance(value, int) or value < least:
            raise UserError(f"{name}.{fact} must be a whole number of at least {least}, not {value!r}.")
    if network.frames != 1:
        raise UserError(f"{name}.frames must be 1: only networks of single pictures can be trained and run.")
    if network.shapes.keys() <= network.statistics:
        raise UserError(f"{name} has no nnx.Param to train. Keep its layers in attributes, or in an nnx.List.")
    _check_call(network, file)
    return network


def user_network(given: str | type) -> Network:
    """The network of an NNX class, or of `FILE.py:CLASS`, which is then imported."""
    kind = _class_named(given) if isinstance(given, str) else given
    if not (isinstance(kind, type) and issubclass(kind, nnx.Module)):
        raise UserError(f"{given} must be a subclass of flax.nnx.Module.")
    return _checked(kind)


def require_true_halo(network: Network, params: Params) -> None:
    """Refuse a `halo` that is too small, with which tiles would show seams."""
    grid = network.grid
    halo = -(-(network.halo or 0) // grid) * grid
    margin, core = halo + 16 * grid, 4 * grid
    images = np.random.default_rng(0).random((2, 2 * margin + core, 2 * margin + core, 3), np.float32)
    near = np.s_[margin - halo : margin + core + halo]
    images[1] *= 0.2
    images[1, near, near] = images[0, near, near]
    outputs = np.asarray(jax.jit(network.__call__)(params, images).images)
    one, other = outputs[:, margin : margin + core, margin : margin + core]
    if np.abs(one - other).max() > 1e-4:
        raise UserError(
            f"{network.kind.__name__}.halo is {network.halo}, but pixels farther away change its output, so tiles "
            "would show seams. Raise it, or remove it if the network sees the whole picture."
        )
