"""Orbax checkpoints. They hold plain arrays, so any number of devices can resume one."""

import errno
import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from prrn_jax.errors import UserError
from prrn_jax.train.step import State
from prrn_jax.weights import version_1

log = logging.getLogger(__name__)
FORMAT_VERSION = 2
KEEP = 3


def _named(state: State) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator="-").replace(".", "-"): leaf for path, leaf in leaves}


def _checksum(arrays: dict[str, Any]) -> str:
    return hashlib.sha256(b"".join(np.asarray(arrays[name]).tobytes() for name in sorted(arrays))).hexdigest()


def _checkpointer() -> Any:
    """One that involves no other host. Orbax's v1 functions would wait for all of them, whatever their options say."""
    index = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(index, active_processes={index}, barrier_sync_key_prefix="run")
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


class Checkpoints:
    """The newest few states of a run, each in a folder named for its step."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def steps(self) -> list[int]:
        """Of the checkpoints that are there, in order."""
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdigit())

    def save(self, state: State, notes: dict[str, Any]) -> None:
        """Save the state with JSON `notes`. The checkpoint gets its name only once it is whole."""
        arrays, partial = jax.tree.map(np.asarray, _named(state)), self._folder / "partial"
        notes = notes | {"format_version": FORMAT_VERSION, "checksum": _checksum(arrays)}
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            _checkpointer().save(partial / "new", {"state": arrays, "notes": json.dumps(notes)})
            (partial / "new").rename(self._folder / str(int(state.step)))
            for step in self.steps()[:-KEEP]:
                (self._folder / str(step)).rename(partial / str(step))
        except Exception as error:  # Orbax passes on a full disk as any of several types
            cause = "the disk is full" if "No space left" in str(error) else str(error).splitlines()[0][:200]
            raise OSError(errno.EIO, f"Can't save a checkpoint in {self._folder}: {cause}") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _load(self, path: Path, like: State) -> tuple[State, dict[str, Any]]:
        stored = _checkpointer().restore(path)
        arrays, notes = stored["state"], json.loads(stored["notes"])
        if notes["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} has format version {notes['format_version']}. Upgrade prrn-jax to resume it.")
        if _checksum(arrays) != notes["checksum"]:
            raise ValueError("wrong checksum")
        if notes["format_version"] == 1:
            arrays = {version_1.renamed(name): value for name, value in arrays.items()}
        wanted = _named(like)
        if jax.tree.map(np.shape, arrays) != jax.tree.map(np.shape, wanted):
            raise UserError(f"{path} is of a network with other layers. Undo the change, or use another --workdir.")
        return jax.tree.unflatten(jax.tree.structure(like), [np.asarray(arrays[name]) for name in wanted]), notes

    def restore(self, like: State) -> tuple[State, dict[str, Any]] | None:
        """The newest whole checkpoint and its notes, if there are any. Damaged newer ones are set aside."""
        damaged = []
        for step in reversed(self.steps()):
            path = self._folder / str(step)
            try:
                restored = self._load(path, like)
            except UserError:
                raise
            except Exception as error:
                log.warning("The checkpoint %s is damaged (%s).", path, type(error).__name__)
                damaged.append(path)
                continue
            for path in damaged:
                shutil.rmtree(path.with_suffix(".damaged"), ignore_errors=True)
                path.rename(path.with_suffix(".damaged"))
            return restored
        if damaged:
            raise UserError(
                f"Every checkpoint in {self._folder} is damaged. Start a new --workdir, with "
                f"--config.init_from={self._folder.parent} to keep the weights."
            )
        return None
