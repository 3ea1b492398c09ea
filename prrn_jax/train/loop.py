"""The training loop."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from prrn_jax import progress
from prrn_jax.datasets.loader import Feed, Raw
from prrn_jax.errors import UserError
from prrn_jax.infer.weights import FILE_NAME, Weights, load_weights, save_weights
from prrn_jax.model.functional import prrn
from prrn_jax.runtime import on_stop_signals
from prrn_jax.train import folder
from prrn_jax.train.backend import from_first_host, on_any_host, start_backend
from prrn_jax.train.checkpoints import Checkpoints
from prrn_jax.train.config import Config
from prrn_jax.train.devices import Devices, find_devices
from prrn_jax.train.feeds import Feeds, open_feeds
from prrn_jax.train.planning import Stepper, fitting_steppers, new_stepper, out_of_memory
from prrn_jax.train.step import Execution, State, initial_state
from prrn_jax.train.validation import Validator

log = logging.getLogger(__name__)


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collects the signals to stop, so that the step in hand can finish. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    with on_stop_signals(note):
        yield received


class _Recorder:
    """What host 0 writes: metrics, sheets, checkpoints and weights."""

    def __init__(self, config: Config, workdir: Path, feeds: Feeds, weights: Weights, state: State) -> None:
        self._config, self._workdir, self._weights = config, workdir, weights
        self._checkpoints = Checkpoints(workdir / "checkpoints")
        self._validator = Validator(feeds.validation, config.model)
        self.summary = ""
        self._open(state)

    def _open(self, state: State) -> None:
        self.start, notes = self._checkpoints.restore(state) or (state, {})
        self._sums: dict[str, float] = notes.get("sums", {})  # since the last line of metrics.jsonl
        self._journal = folder.Journal(self._workdir, int(self.start.step))

    def rewind(self) -> State:
        """Go back to the newest checkpoint."""
        self.close()
        self._open(self.start)
        return self.start

    def _due(self, step: int, every: int) -> bool:
        return step % every == 0 or step == self._config.steps

    def after(self, step: int, metrics: dict[str, float], state: State | None, *, stopping: bool) -> None:
        train = self._config.train
        self._sums = {name: self._sums.get(name, 0) + value for name, value in (metrics | {"steps": 1}).items()}
        line: dict[str, float] = {}
        if state is not None and self._due(step, train.validate_every):
            line, sheet = self._validator(state.average or state.params)
            self._journal.sheet(step, sheet)
            log.info(
                "Step %d: validation PSNR %.2f dB (input %.2f), SSIM %.4f.",
                step,
                line["val_psnr"],
                line["val_input_psnr"],
                line["val_ssim"],
            )
        if line or self._due(step, train.log_every):
            means = {name: self._sums[name] / self._sums["steps"] for name in metrics}
            self._journal.record(step, means | {"lr": metrics["lr"]} | line)
            self._sums, self.summary = {}, f"loss {means['loss']:.4f}"
        if state is not None and (stopping or self._due(step, train.checkpoint_every)):
            self._checkpoints.save(state, {"sums": self._sums})
            self.export(state)

    def export(self, state: State) -> None:
        save_weights(
            self._workdir / FILE_NAME, replace(self._weights, params=state.average or state.params), overwrite=True
        )

    def close(self) -> None:
        self._journal.close()


def _starting_weights(config: Config, feeds: Feeds) -> Weights:
    parent = load_weights(config.init_from) if config.init_from else None
    return Weights(
        shape=config.model,
        params=parent.params if parent else prrn(config.model).init(config.seed),
        recipe=config.rain,
        target=config.data.target,
        atmosphere=parent.atmosphere if parent else None,
        fingerprints=feeds.fingerprints + (parent.fingerprints if parent else ()),
    )


def _require_finite(step: int, metrics: dict[str, float], state: State | None) -> None:
    if not all(map(math.isfinite, metrics.values())) or not all(np.isfinite(x).all() for x in jax.tree.leaves(state)):
        raise UserError(
            f"The loss is not finite at step {step}, so the run stops; its last checkpoint is untouched. "
            "Start from those weights in a new --workdir, with a lower --config.train.learning_rate."
        )


def _announce(devices: Devices, execution: Execution, state: State) -> None:
    notes = {"rematerialised": execution.remat, "with fused attention": execution.kernels.attention == "cudnn"}
    log.info(
        "%d x %s on %d host(s), under %s, in %s; each takes %d crop(s) in %d micro-batch(es). %s parameters.",
        len(devices.all), devices.all[0].device_kind, jax.process_count(), devices.parallel,
        ", ".join([execution.dtype, *(note for note, used in notes.items() if used)]),
        devices.share, execution.micro_batches,
        f"{sum(x.size for x in state.params.values()):,}",
    )  # fmt: skip


def _take_steps(config: Config, stepper: Stepper, loaded: Iterator[Raw], first: int, recorder: _Recorder | None) -> int:
    every = config.train.validate_every, config.train.checkpoint_every
    batches = map(stepper.load, loaded)
    batch, began = next(batches), 0.0
    with _stop_requests() as signals, progress.bar(config.stage, config.steps, done=first) as advance:
        for step in range(first + 1, config.steps + 1):
            wait_for_metrics = stepper.advance(batch)
            batch = next(batches, None)  # queued behind the step, so that the device has work while we log
            metrics = wait_for_metrics()
            stopping = on_any_host(bool(signals))
            wanted = stopping or step == config.steps or any(step % n == 0 for n in every)
            snapshot = stepper.state() if wanted else None
            _require_finite(step, metrics, snapshot)
            if step == first + 2:  # the first step also compiles
                pace = time.monotonic() - began
                log.info(
                    "Step %d took %.2f s: the full run of %d steps would take about %s.",
                    step,
                    pace,
                    config.steps,
                    progress.duration(pace * config.steps),
                )
            if recorder:
                recorder.after(step, metrics, snapshot, stopping=stopping)
            advance(recorder.summary if recorder else "")
            began = time.monotonic()
            if stopping and step < config.steps:
                log.info("Stopped and saved at step %d. The same command resumes.", step)
                return 128 + (signals[0] if signals else signal.SIGTERM)
    return 0


def _run(config: Config, devices: Devices, feed: Feed, state: State, recorder: _Recorder | None) -> int:
    """Train from `state`. If a device runs out of memory after all, go on from the last checkpoint in a leaner way."""
    (like,) = feed.batches(range(1), devices.slots)
    steppers = fitting_steppers(
        config, devices, lambda way: new_stepper(config, devices, way, state, feed.finish, like)
    )
    while True:
        execution, stepper = next(steppers)
        _announce(devices, execution, state)
        try:
            with closing(feed.batches(range(int(state.step), config.steps), devices.slots)) as loaded:
                return _take_steps(config, stepper, loaded, int(state.step), recorder)
        except Exception as error:
            if not out_of_memory(error):
                raise
        if recorder is None or jax.process_count() > 1:  # the other hosts can't be told
            raise UserError("The device ran out of memory. Run this again with a smaller --config.train.micro_batch.")
        del stepper
        state = recorder.rewind()
        log.warning("The device ran out of memory. Going on from step %d in a leaner way.", state.step)


def train(config: Config, workdir: Path) -> int:
    """Train in `workdir`, from its newest checkpoint if it has one. Returns 0, or 128 + the signal that stopped it."""
    start_backend(config)
    devices, first_host = find_devices(config.train), jax.process_index() == 0
    with ExitStack() as stack:
        asked, recorder = config, None
        if first_host:
            stack.enter_context(folder.claimed(workdir, config))
        resuming = first_host and bool(Checkpoints(workdir / "checkpoints").steps())
        if resuming:
            config = folder.resumed_config(workdir, config)
        elif first_host and (workdir / FILE_NAME).exists():
            raise UserError(f"{workdir} holds weights but no checkpoint to resume. Use another --workdir.")
        milestones = from_first_host(np.array((0, *config.milestones)))[1:]
        config = replace(config, train=replace(config.train, milestones=tuple(milestones.tolist())))

        feeds = open_feeds(config, folder.data_sets(workdir) if resuming else ())
        weights = _starting_weights(config, feeds)
        state = initial_state(config, weights.params)
        if first_host:
            recorder = stack.enter_context(closing(_Recorder(config, workdir, feeds, weights, state)))
            state = recorder.start
        state = from_first_host(state)
        if state.step >= config.steps:
            if recorder:
                recorder.export(state)
            log.info("%s has finished %d steps. A larger --config.train.steps extends it.", workdir, state.step)
            return 0
        if first_host:
            folder.write_config(workdir, asked, milestones=config.milestones, identity=feeds.identity)
        log.info(
            "%s the %s in %s at step %d.",
            "Resuming" if resuming else "Starting",
            config.stage,
            workdir,
            state.step,
        )
        return _run(config, devices, replace(feeds.train, total_slots=devices.total_slots), state, recorder)
