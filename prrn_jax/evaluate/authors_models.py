"""Getting the models of BRISQUE and NIQE, which belong to their authors and are not part of this package."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pooch

from prrn_jax.errors import UserError
from prrn_jax.metrics.brisque import Regressor
from prrn_jax.metrics.niqe import Pristine
from prrn_jax.runtime import cache_dir


class _Release(NamedTuple):
    url: str
    checksums: dict[str, str]
    parse: Callable[..., Any]  # of the files' paths


RELEASES = {
    "brisque": _Release(
        "https://raw.githubusercontent.com/utlive/BRISQUE/2e2a5ac04cd4b73ac0f5867de5b974581fa2d4d2/MATLAB/",
        {
            "allmodel": "8b04d6045f1b27261610c8ab1730fdcc14ec80bfab0f1ab5f703bbc2927314de",
            "allrange": "e47d753d96b631e1aa2dbac8c4e51ade767f2def8ce678c7130b6b3f90ee915f",
        },
        lambda *paths: Regressor.parse(*(path.read_text() for path in paths)),
    ),
    "niqe": _Release(
        "https://raw.githubusercontent.com/utlive/niqe/d80aead297ff48b0254c39806f3a277b3ecbfc8d/",
        {"modelparameters.mat": "fa2aa4d12dd9595c3fb6bf8b4e1a15c79d5d1469238d0901c88dead195be578d"},
        Pristine.read,
    ),
}


def load_model(metric: str) -> Any:
    """From the folder that `PRRN_<METRIC>_MODEL` names, or else fetched once into the cache."""
    (url, checksums, parse), title = RELEASES[metric], metric.upper()
    folder = os.environ.get(f"PRRN_{title}_MODEL")
    pooch.get_logger().setLevel("WARNING")
    try:
        paths = [
            Path(folder, name) if folder else Path(pooch.retrieve(url + name, checksum, name, cache_dir() / metric))
            for name, checksum in checksums.items()
        ]
        return parse(*paths)
    except (OSError, ValueError, KeyError, IndexError) as error:
        failure = (
            f"read the {title} model in {folder} ({error})"
            if folder
            else f"fetch the {title} model ({type(error).__name__})"
        )
        raise UserError(
            f"Can't {failure}. Put {' and '.join(checksums)} from {url} in a folder and set PRRN_{title}_MODEL to it, "
            f"or leave {metric} out with --metrics."
        ) from error
