"""What host 0 writes as a run goes on: metrics, sheets, checkpoints and weights."""

import logging
from collections.abc import Callable
from pathlib import Path

from prrn_jax.model.network import Params
from prrn_jax.train.checkpoints import Checkpoints
from prrn_jax.train.config import Train
from prrn_jax.train.step import State
from prrn_jax.train.validation import Validator
from prrn_jax.train.workdir import Journal
from prrn_jax.weights import FILE_NAME, Weights, save_weights

log = logging.getLogger(__name__)


class Recorder:
    """Opens a run's folder at its newest checkpoint, which is `start`, or at `state` if it has none."""

    def __init__(
        self, train: Train, workdir: Path, validator: Validator, weights_with: Callable[[Params], Weights], state: State
    ) -> None:
        self._train, self._workdir, self._validator, self._weights_with = train, workdir, validator, weights_with
        self._checkpoints = Checkpoints(workdir / "checkpoints")
        self.summary = ""
        self._open(state)

    def _open(self, state: State) -> None:
        self.start, notes = self._checkpoints.restore(state) or (state, {})
        self._sums: dict[str, float] = notes.get("sums", {})  # since the last line of metrics.jsonl
        self._journal = Journal(self._workdir, int(self.start.step))

    def rewind(self) -> State:
        """Go back to the newest checkpoint."""
        self.close()
        self._open(self.start)
        return self.start

    def _due(self, step: int, every: int) -> bool:
        return step % every == 0 or step == self._train.total_steps

    def _validate(self, step: int, state: State) -> dict[str, float]:
        scores, sheet = self._validator(state.average or state.params)
        self._journal.sheet(step, sheet)
        if "val_psnr" in scores:
            told = "PSNR {val_psnr:.2f} dB (input {val_input_psnr:.2f}), SSIM {val_ssim:.4f}".format(**scores)
        else:
            told = ", ".join(f"{name.removeprefix('val_')} {value:.4f}" for name, value in scores.items())
        log.info("Step %d: validation %s.", step, told)
        return scores

    def after(self, step: int, metrics: dict[str, float], state: State | None, *, stopping: bool) -> None:
        """Write what is due after a step. `state` is there whenever a validation or a checkpoint is."""
        self._sums = {name: self._sums.get(name, 0) + value for name, value in (metrics | {"steps": 1}).items()}
        scores = (
            self._validate(step, state) if state is not None and self._due(step, self._train.validate_every) else {}
        )
        if scores or self._due(step, self._train.log_every):
            means = {name: self._sums[name] / self._sums["steps"] for name in metrics}
            self._journal.record(step, means | {"lr": metrics["lr"]} | scores)
            self._sums, self.summary = {}, f"loss {means['loss']:.4f}"
        if state is not None and (stopping or self._due(step, self._train.checkpoint_every)):
            self._checkpoints.save(state, {"sums": self._sums})
            self.export(state)

    def export(self, state: State) -> None:
        """Write the weights file."""
        save_weights(self._workdir / FILE_NAME, self._weights_with(state.average or state.params), overwrite=True)

    def close(self) -> None:
        """Close the journal."""
        self._journal.close()
