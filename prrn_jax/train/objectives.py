"""What a run minimises. `config.stage` names one of `OBJECTIVES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from prrn_jax.metrics.fidelity import psnr, ssim
from prrn_jax.metrics.scores import PSNR_CAP
from prrn_jax.model.judge import CELL
from prrn_jax.model.network import Forward
from prrn_jax.model.steering import rough_steering
from prrn_jax.sources.feed import Batch
from prrn_jax.train import losses
from prrn_jax.train.config import Config, Loss
from prrn_jax.train.judging import cases_of, judge_losses, small_cases
from prrn_jax.weights import ATMOSPHERE, DROPS, JUDGE, STREAKS, VIDEO

Metrics = dict[str, jax.Array]
Overall = Callable[[jax.Array], jax.Array]
_SMALL_SIDES = (CELL, 2 * CELL, 3 * CELL)  # of the further pictures that the judge sees


@dataclass(frozen=True)
class Objective:
    """A loss, with what it needs of a run. The defaults are those of a plain mean over pairs."""

    settings: Loss
    part: ClassVar[str] = STREAKS  # of the weights, that it trains
    second_stage: ClassVar[bool] = False  # it needs weights to start from, and a folder of real rain

    @property
    def aligns(self) -> bool:
        """Whether the loss needs real crops, the network's codes, and `statistics` of the whole batch."""
        return False

    @property
    def scale(self) -> float:
        """The size of its gradients, to which they are clipped under SOAP."""
        return 1.0

    def statistics(self, forward: Forward, batch: Batch) -> jax.Array:
        """A mean over these crops, of which the loss needs the mean over all."""
        raise NotImplementedError

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """`loss` and what else is logged. `overall` takes these crops' statistics to those of the whole batch."""
        raise NotImplementedError

    def validation(self, forward: Forward, batch: Batch) -> tuple[jax.Array, Metrics]:
        """Pictures of the outputs, and their scores in RGB."""
        output = jnp.clip(forward(batch.input).images, 0, 1)
        return output, {
            "val_psnr": jnp.minimum(psnr(output, batch.target), PSNR_CAP),
            "val_ssim": ssim(output, batch.target),
            "val_input_psnr": jnp.minimum(psnr(batch.input[..., :3], batch.target), PSNR_CAP),
        }


class Teacher(Objective):
    """Stage 1 (eq. 8)."""

    def _reconstruction(self, output: jax.Array, batch: Batch) -> jax.Array:
        return losses.reconstruction_loss(
            output, batch.target, self.settings, rainy=batch.input[..., :3], crop_weights=batch.weight
        )

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """The reconstruction loss."""
        steering = None if batch.seed is None else rough_steering((batch.input - batch.target).mean(-1), batch.seed)
        return {"loss": self._reconstruction(forward(batch.input, steering=steering).images, batch)}


class Student(Teacher):
    """Stage 2 (eq. 9 and 10)."""

    second_stage = True

    @property
    def aligns(self) -> bool:
        """Unless λ2 is 0."""
        return self.settings.alignment > 0

    @property
    def scale(self) -> float:
        """λ1."""
        return self.settings.fidelity

    def _distributions(self, forward: Forward, batch: Batch, synthetic_codes: jax.Array | None) -> jax.Array:
        both = forward(batch.real).codes, synthetic_codes
        return jnp.stack([losses.code_distributions(jnp.asarray(codes), batch.weight) for codes in both])

    def statistics(self, forward: Forward, batch: Batch) -> jax.Array:
        """The distributions of the real and of the synthetic codes."""
        return self._distributions(forward, batch, forward(batch.input).codes)

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """The loss and its two terms."""
        output = forward(batch.input)
        reconstruction, alignment = self._reconstruction(output.images, batch), jnp.zeros(())
        if self.aligns:
            own = self._distributions(forward, batch, output.codes)
            fixed = jax.lax.stop_gradient(own)
            # L_DA is not a mean over crops. Its value is taken at the global batch's distributions and its
            # gradient through this share of them, so the mean of the shares' gradients is the exact gradient.
            alignment = losses.alignment_loss(*(overall(fixed) + (own - fixed)))
        loss = losses.student_loss(reconstruction, alignment, self.settings)
        return {"loss": loss, "reconstruction": reconstruction, "alignment": alignment}


class Dehazing(Objective):
    """The atmosphere network's."""

    part = ATMOSPHERE

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """The logarithmic error, under which a clear photo's small change counts as much as thick haze."""
        output = forward(batch.input).images
        return {"loss": losses.log_error(output, batch.target, self.settings.log_mse_floor, batch.weight)}


class Drying(Teacher):
    """The drop network's, which is the teacher's loss."""

    part = DROPS


class Judging(Objective):
    """The judge's."""

    part = JUDGE

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """The loss, its terms, and the share of wrong verdicts."""
        cases = cases_of(batch)
        terms = judge_losses(forward(cases.pictures), cases)
        of_cells = terms["cells"] + terms["sketches"] + terms["slants"]
        small = (small_cases(batch, side) for side in _SMALL_SIDES if side < batch.input.shape[1])
        terms["small"] = sum((judge_losses(forward(x.pictures), x)["verdicts"] for x in small), jnp.zeros(()))
        return {"loss": terms["verdicts"] + 3 * of_cells + 0.5 * terms["traits"] + 0.25 * terms["small"], **terms}

    def validation(self, forward: Forward, batch: Batch) -> tuple[jax.Array, Metrics]:
        """The inputs, red where streaks are suspected and blue for drops; and the loss's terms."""
        cases, count = cases_of(batch), len(batch.input)
        output = forward(cases.pictures)
        chances = jax.nn.sigmoid(output.images[:count, ..., :2]).repeat(CELL, 1).repeat(CELL, 2)
        marked = 0.6 * cases.pictures[:count] + 0.4 * chances @ jnp.array([[1.0, 0, 0], [0, 0, 1.0]])
        return marked, {f"val_{name}": value for name, value in judge_losses(output, cases).items()}


class Blending(Teacher):
    """The video network's, which is the teacher's loss."""

    part = VIDEO

    def metrics(self, forward: Forward, batch: Batch, overall: Overall) -> Metrics:
        """The loss of the middle frame."""
        return {"loss": self._reconstruction(forward(batch.input).images, batch)}

    def validation(self, forward: Forward, batch: Batch) -> tuple[jax.Array, Metrics]:
        """With the photo model's score beside the others."""
        output, scores = super().validation(forward, batch)
        return output, scores | {"val_photo_psnr": jnp.minimum(psnr(batch.input[..., 3:6], batch.target), PSNR_CAP)}


OBJECTIVES: dict[str, type[Objective]] = {
    "teacher": Teacher,
    "student": Student,
    "drops": Drying,
    "judge": Judging,
    "video": Blending,
    "atmosphere": Dehazing,
}


def objective_of(config: Config) -> Objective:
    """The objective that a run's stage names."""
    return OBJECTIVES[config.stage](config.loss)
