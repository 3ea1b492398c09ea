"""A run's folder: its lock, `config.json`, `metrics.jsonl` and TensorBoard events."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter
from tensorboardX.summary import image as image_summary

from prrn_jax.errors import UserError
from prrn_jax.media.files import name_some
from prrn_jax.media.images import Picture, write_picture
from prrn_jax.media.writing import holds_json_with, locked, write_file
from prrn_jax.records import flatten, nest
from prrn_jax.train.config import Config
from prrn_jax.train.fields import as_fields

FORMAT_VERSION = 1
# What may differ when a run is resumed. Folders may move: the photos in them are compared instead.
_MAY_CHANGE = (
    *(f"train.{name}" for name in ("steps", "epochs", "log_every", "validate_every", "checkpoint_every")),
    *(f"train.{name}" for name in ("parallel", "devices", "micro_batch", "remat")),
    "data.beam",
    "hosts.",
)


def is_run(workdir: Path) -> bool:
    """Whether training has made this folder."""
    return holds_json_with(workdir / "config.json", "format_version", "milestone_steps", "data_sets")


@contextmanager
def claimed(workdir: Path, config: Config) -> Iterator[None]:
    """Hold a folder that is new, empty or a run's. Any other is the user's, and is left as it is."""
    if not is_run(workdir) and (found := sorted(path.name for path in workdir.glob("[!.]*"))):
        raise UserError(
            f"{workdir} holds {name_some(found, 3)}, but no config.json of a run. Give a new or empty --workdir."
        )
    with locked(workdir, "--workdir"):
        if not is_run(workdir):  # so that it is known for one, wherever this start ends
            write_config(workdir, config, milestones=config.train.milestone_steps, data_sets=[])
        yield


def _stored_config(workdir: Path) -> dict[str, Any]:
    stored = flatten(json.loads((workdir / "config.json").read_bytes()))
    if stored["format_version"] > FORMAT_VERSION:
        raise UserError(f"{workdir} has format version {stored['format_version']}. Upgrade prrn-jax to resume it.")
    return stored


def _same(name: str, before: Any, now: Any) -> bool:
    if name == "init_from":
        return Path(before).resolve() == Path(now).resolve()
    if name == "network":  # its file may move
        return before.rpartition(":")[2] == now.rpartition(":")[2]
    return before == now


def resumed_config(workdir: Path, config: Config) -> Config:
    """`config` with the milestones that the run fixed at its start. A change that would alter the run is refused."""
    stored = _stored_config(workdir)
    stored = as_fields(Config()) | stored  # a field that is newer than the run had its default
    for name, value in as_fields(config).items():
        before = stored[name]
        if not (name.startswith(_MAY_CHANGE) or name.endswith("_dir") or _same(name, before, value)):
            raise UserError(
                f"{workdir} was trained with config.{name}={before!r}, not {value!r}. Repeat that value to resume it, "
                "or use another --workdir."
            )
    return replace(config, train=replace(config.train, milestones=stored["milestone_steps"]))


def data_sets(workdir: Path) -> tuple[str, ...]:
    """The full names of the data sets that the run was trained on."""
    return tuple(_stored_config(workdir)["data_sets"])


def write_config(workdir: Path, config: Config, *, milestones: tuple[int, ...], data_sets: list[str]) -> None:
    """Store the settings as asked, with the milestones and data sets that they came to."""
    extra = {"format_version": FORMAT_VERSION, "milestone_steps": milestones, "data_sets": data_sets}
    write_file(workdir / "config.json", json.dumps(nest(as_fields(config)) | extra, indent=1) + "\n", overwrite=True)


class Journal:
    """The run's metrics and sheets. What was logged after `step`, where the run resumes, is dropped."""

    def __init__(self, workdir: Path, step: int) -> None:
        self._workdir, self._metrics = workdir, workdir / "metrics.jsonl"
        lines = self._metrics.read_text().splitlines(keepends=True) if self._metrics.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        write_file(self._metrics, "".join(kept), overwrite=True)
        (workdir / "tensorboard").mkdir(exist_ok=True)
        # Written from this thread: SummaryWriter's own would die on a full disk and leave the run waiting for it.
        self._events = RecordWriter(str(workdir / "tensorboard" / f"events.out.tfevents.{time.time():.6f}.prrn"))
        self._event(0, file_version="brain.Event:2")
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))

    def _event(self, step: int, **content: Any) -> None:
        self._events.write(Event(step=step, wall_time=time.time(), **content).SerializeToString())
        self._events.flush()

    def record(self, step: int, values: dict[str, float]) -> None:
        """Add a line of metrics."""
        with self._metrics.open("a") as file:
            file.write(json.dumps({"step": step} | values) + "\n")
        self._event(step, summary=Summary(value=[Summary.Value(tag=k, simple_value=v) for k, v in values.items()]))

    def sheet(self, step: int, picture: np.ndarray) -> None:
        """Store a validation's sheet."""
        write_picture(self._workdir / "sheets" / f"{step:07d}.png", Picture(picture), overwrite=True)
        self._event(step, summary=image_summary("input_output_target", picture, dataformats="HWC"))

    def close(self) -> None:
        """Close TensorBoard's file."""
        self._events.close()
