"""The training loop."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from prrn_jax import progress
from prrn_jax.errors import UserError
from prrn_jax.model.architectures import find_network
from prrn_jax.model.network import Params
from prrn_jax.runtime import on_stop_signals, plug_heap_gaps
from prrn_jax.sources.feed import Feed, Loaded
from prrn_jax.sources.mixture import open_feeds
from prrn_jax.train import workdir as run_folder
from prrn_jax.train.backend import from_first_host, on_any_host, start_backend
from prrn_jax.train.checkpoints import Checkpoints
from prrn_jax.train.config import Config, Train
from prrn_jax.train.devices import Devices, find_devices
from prrn_jax.train.fitting import Stepper, fitting_steppers, new_stepper, out_of_memory
from prrn_jax.train.objectives import objective_of
from prrn_jax.train.recorder import Recorder
from prrn_jax.train.step import Learner, State
from prrn_jax.train.validation import Validator
from prrn_jax.weights import FILE_NAME, Part, Weights, load_weights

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


def _require_finite(step: int, metrics: dict[str, float], state: State | None) -> None:
    if not all(map(math.isfinite, metrics.values())) or not all(np.isfinite(x).all() for x in jax.tree.leaves(state)):
        raise UserError(
            f"The loss is not finite at step {step}, so the run stops; its last checkpoint is untouched. "
            "Start from those weights in a new --workdir, with a lower --config.train.learning_rate."
        )


def _announce(devices: Devices, learner: Learner, state: State) -> None:
    kernels = learner.kernels
    notes = {"rematerialised": kernels.remat, "with fused attention": kernels.attention == "cudnn"}
    log.info(
        "%d x %s on %d host(s), under %s, in %s; each takes %d crop(s) in %d micro-batch(es). %s parameters.",
        len(devices.all), devices.all[0].device_kind, jax.process_count(), devices.parallel,
        ", ".join([kernels.dtype, *(note for note, used in notes.items() if used)]),
        devices.share, learner.micro_batches,
        f"{sum(x.size for x in state.params.values()):,}",
    )  # fmt: skip


def _take_steps(train: Train, stepper: Stepper, loaded: Iterator[Loaded], first: int, recorder: Recorder | None) -> int:
    last, batches = train.total_steps, map(stepper.load, loaded)
    batch, began, plugs = next(batches), 0.0, plug_heap_gaps()
    with _stop_requests() as signals, progress.bar("training", last, done=first) as advance:
        for step in range(first + 1, last + 1):
            wait_for_metrics = stepper.advance(batch)
            batch = next(batches, None)  # queued behind the step, so that the device has work while we log
            metrics = wait_for_metrics()
            stopping = on_any_host(bool(signals))
            due = step == last or step % train.validate_every == 0 or step % train.checkpoint_every == 0
            snapshot = stepper.state() if due or stopping else None
            _require_finite(step, metrics, snapshot)
            if step == first + 2:  # the first step also compiles
                pace = time.monotonic() - began
                message = "Step %d took %.2f s: the full run of %d steps would take about %s."
                log.info(message, step, pace, last, progress.duration(pace * last))
            if recorder:
                recorder.after(step, metrics, snapshot, stopping=stopping)
            if step % train.validate_every == 0 and step <= first + train.validate_every:  # that one compiles too
                plugs.clear()
                plugs += plug_heap_gaps()
            advance(recorder.summary if recorder else "")
            began = time.monotonic()
            if stopping and step < last:
                log.info("Stopped and saved at step %d. The same command resumes.", step)
                return 128 + (signals[0] if signals else signal.SIGTERM)
    return 0


def _run(learner: Learner, devices: Devices, feed: Feed, side: int, state: State, recorder: Recorder | None) -> int:
    """Train from `state`. If a device runs out of memory after all, go on from the last checkpoint in a leaner way."""
    feed = replace(feed, total_slots=devices.total_slots)
    finish = partial(feed.finish, one_by_one=devices.all[0].platform == "cpu")
    (like,) = feed.batches(range(1), devices.slots)
    steppers = fitting_steppers(learner, devices, side, lambda way: new_stepper(way, devices, state, finish, like))
    while True:
        fitted, stepper = next(steppers)
        _announce(devices, fitted, state)
        try:
            with closing(feed.batches(range(int(state.step), learner.train.total_steps), devices.slots)) as loaded:
                return _take_steps(learner.train, stepper, loaded, int(state.step), recorder)
        except Exception as error:
            if not out_of_memory(error):
                raise
        if recorder is None or jax.process_count() > 1:  # the other hosts can't be told
            raise UserError("The device ran out of memory. Run this again with a smaller --config.train.micro_batch.")
        del stepper
        state = recorder.rewind()
        log.warning("The device ran out of memory. Going on from step %d in a leaner way.", state.step)


def learner_of(config: Config, parent: Weights) -> Learner:
    """The network and the objective that a config names. Any weights that `parent` has for them must fit."""
    objective, network = objective_of(config), find_network(config.network, asdict(config.model))
    if objective.part in parent.parts:
        parent.network(objective.part, [network], flag="--config.network")
    if objective.aligns and not network.gives_codes:
        raise UserError(
            f"The alignment loss needs codes, and this {network.kind.__name__} returns none. Use a PRRN with MIAM or a "
            "network that returns (images, codes), or set --config.loss.alignment=0."
        )
    return Learner(network, objective, config.train)


def _trained_weights(
    config: Config, learner: Learner, parent: Weights, fingerprints: tuple[int, ...], params: Params
) -> Weights:
    """The parent's weights, with the part that the run trains in its new state."""
    trained_on = {"stage": config.stage, "target": config.data.target, "recipe": asdict(config.rain)}
    part = Part(learner.network.architecture, learner.network.settings, params, trained_on)
    return Weights({**parent.parts, learner.objective.part: part}, parent.fingerprints + fingerprints)


def train(config: Config, workdir: Path) -> int:
    """Train in `workdir`, from its newest checkpoint if it has one. Returns 0, or 128 + the signal that stopped it."""
    start_backend(config.hosts, config.train)
    devices, first_host = find_devices(config.train), jax.process_index() == 0
    parent = load_weights(config.init_from) if config.init_from else Weights({})
    learner = learner_of(config, parent)
    with ExitStack() as stack:
        if first_host:
            stack.enter_context(run_folder.claimed(workdir, config))
        resuming = first_host and bool(Checkpoints(workdir / "checkpoints").steps())
        if first_host and not resuming and (workdir / FILE_NAME).exists():
            raise UserError(f"{workdir} holds weights but no checkpoint to resume. Use another --workdir.")
        settled = run_folder.resumed_config(workdir, config) if resuming else config
        milestones = tuple(from_first_host(np.array((0, *settled.train.milestone_steps)))[1:].tolist())
        learner = replace(learner, train=replace(config.train, milestones=milestones))

        feeds = open_feeds(
            config.data,
            config.rain,
            batch_size=config.train.batch_size,
            seed=config.seed,
            with_real=learner.objective.aligns,
            resumed=run_folder.data_sets(workdir) if resuming else (),
            init_from=config.init_from,
        )
        inherited = parent.parts.get(learner.objective.part)
        # Weights that had no steering get theirs fresh, and it changes nothing at first.
        state = learner.initial_state(learner.network.init(config.seed) | (inherited.params if inherited else {}))
        recorder = None
        if first_host:
            validator = Validator(feeds.validation, learner.network, learner.objective)
            weights_with = partial(_trained_weights, config, learner, parent, feeds.fingerprints)
            recorder = stack.enter_context(closing(Recorder(learner.train, workdir, validator, weights_with, state)))
            state = recorder.start
        state = from_first_host(state)
        if state.step >= config.train.total_steps:
            if recorder:
                recorder.export(state)
            log.info("%s has finished %d steps. A larger --config.train.steps extends it.", workdir, state.step)
            return 0
        if first_host:
            run_folder.write_config(workdir, config, milestones=milestones, data_sets=feeds.data_sets)
        log.info(
            "%s the %s in %s at step %d.", "Resuming" if resuming else "Starting", config.stage, workdir, state.step
        )
        return _run(learner, devices, feeds.train, config.data.crop, state, recorder)
