"""Getting the BRISQUE model, which belongs to its authors and is not part of this package."""

import os
from pathlib import Path

import pooch

from prrn_jax.errors import UserError
from prrn_jax.metrics.brisque import Regressor
from prrn_jax.runtime import cache_dir

URL = "https://raw.githubusercontent.com/utlive/BRISQUE/2e2a5ac04cd4b73ac0f5867de5b974581fa2d4d2/MATLAB/"
CHECKSUMS = {
    "allmodel": "8b04d6045f1b27261610c8ab1730fdcc14ec80bfab0f1ab5f703bbc2927314de",
    "allrange": "e47d753d96b631e1aa2dbac8c4e51ade767f2def8ce678c7130b6b3f90ee915f",
}


def load_regressor() -> Regressor:
    """From the folder that `PRRN_BRISQUE_MODEL` names, or else fetched once into the cache."""
    folder = os.environ.get("PRRN_BRISQUE_MODEL")
    pooch.get_logger().setLevel("WARNING")
    try:
        paths = [
            Path(folder, name) if folder else pooch.retrieve(URL + name, checksum, name, cache_dir() / "brisque")
            for name, checksum in CHECKSUMS.items()
        ]
        return Regressor.parse(*(Path(path).read_text() for path in paths))
    except (OSError, ValueError, KeyError, IndexError) as error:
        failure = (
            f"read the BRISQUE model in {folder} ({error})"
            if folder
            else f"fetch the BRISQUE model ({type(error).__name__})"
        )
        raise UserError(
            f"Can't {failure}. Put `allmodel` and `allrange` from {URL} in a folder and set PRRN_BRISQUE_MODEL to it, "
            "or leave brisque out with --metrics."
        ) from error
