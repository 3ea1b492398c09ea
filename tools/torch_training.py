"""A teacher's step in PyTorch, with the loss, optimiser and averaging of `prrn_jax.train`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from prrn_jax.metrics.fidelity import SIGMA, WINDOW, gaussian_window, ssim_map
from prrn_jax.train.config import Config, Loss
from prrn_jax.train.losses import PLAIN_RAIN
from prrn_jax.train.soap import B1, B2, REFRESH


def reconstruction_loss(output: Tensor, target: Tensor, settings: Loss, *, rainy: Tensor) -> Tensor:
    """As in `prrn_jax.train.losses`, with channels first."""
    window = torch.tensor(gaussian_window(WINDOW, SIGMA), dtype=torch.float32, device=output.device).repeat(3, 1, 1, 1)

    def blur(x: Tensor) -> Tensor:
        return functional.conv2d(functional.conv2d(x, window, groups=3), window.mT, groups=3)

    loss = 1 - ssim_map(output, target, blur).mean()
    if settings.log_mse:
        wet = ((rainy - target).mean(1, keepdim=True).abs() / PLAIN_RAIN).clamp(max=1)
        emphasis = torch.where(output > target, settings.leftover, 1) * (1 + (settings.rain_weight - 1) * wet)
        error = (emphasis * (output - target) ** 2).mean((1, 2, 3))
        loss = loss + settings.log_mse * torch.log1p(error / settings.log_mse_floor).mean()
    return loss


def _tensor(x: Tensor) -> Tensor:
    """A kernel as outputs x taps x inputs, which is how channels-last stores it."""
    return x.permute(0, 2, 3, 1).flatten(1, 2).squeeze(1) if x.ndim == 4 else x


def _rotate(x: Tensor, bases: list[Tensor], *, back: bool = False) -> Tensor:
    for basis in bases:
        x = torch.tensordot(x, basis, ([0], [int(back)]))
    return x


class Soap:
    """One parameter's state."""

    def __init__(self, parameter: Tensor, *, kernel: bool) -> None:
        self.parameter, self.kernel = parameter, kernel
        self.momentum, self.power = (torch.zeros_like(_tensor(parameter)) for _ in range(2))
        self.bases = [torch.eye(side, device=parameter.device) for side in self.power.shape] if kernel else []
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]

    def update(self, step: int, rate: float, decay: float) -> None:
        """Change the parameter in place, as `prrn_jax.train.soap` would."""
        gradient = _tensor(self.parameter.grad)
        for axis, covariance in enumerate(self.covariances):
            rows = gradient.movedim(axis, 0).flatten(1)
            covariance.addmm_(rows, rows.T, beta=B2, alpha=1 - B2)
            if step % REFRESH == 0 or step < REFRESH // 2:
                ridge = 1e-9 * torch.eye(len(rows), device=rows.device)
                self.bases[axis] = torch.linalg.eigh(covariance / (covariance.trace() + 1e-30) + ridge)[1]
        self.momentum.lerp_(gradient, 1 - B1)
        self.power.lerp_(_rotate(gradient, self.bases).square(), 1 - B2)
        scale = (self.power / (1 - B2**step)).sqrt_().add_(1e-12).mul_(1 - B1**step)
        direction = _rotate((_rotate(self.momentum, self.bases) / scale).clamp_(-1, 1), self.bases, back=True)
        _tensor(self.parameter).mul_(1 - rate * decay * self.kernel).sub_(direction, alpha=rate)


class Trainer:
    """Steps at the config's peak rate."""

    def __init__(self, model: nn.Module, config: Config) -> None:
        self.model, self.config, self.steps = model, config, 0
        self.parameters = list(model.parameters())
        self.average = [parameter.detach().clone() for parameter in self.parameters]
        self.soap = [Soap(value, kernel=name.endswith("weight")) for name, value in model.named_parameters()]
        self.adam = torch.optim.AdamW(
            self.parameters, config.train.learning_rate, weight_decay=config.train.weight_decay, fused=True
        )

    def step(self, rainy: Tensor, target: Tensor, *, micro_batch: int) -> float:
        """Take one step, and return its loss."""
        train, total = self.config.train, 0.0
        self.model.zero_grad()
        for part, truth in zip(rainy.split(micro_batch), target.split(micro_batch), strict=True):
            with torch.autocast(part.device.type, torch.bfloat16, enabled=train.precision == "bfloat16"):
                output = self.model(part)
            loss = reconstruction_loss(output, truth, self.config.loss, rainy=part) * len(part) / len(rainy)
            loss.backward()
            total += loss.detach()
        self.steps += 1
        with torch.no_grad():
            if train.optimizer == "soap":
                nn.utils.clip_grad_norm_(self.parameters, 1.0)
                for state in self.soap:
                    state.update(self.steps, train.learning_rate, train.weight_decay)
            else:
                self.adam.step()
            if train.average:
                decay = min(train.average, (self.steps - 1) / (self.steps + 9))
                torch._foreach_lerp_(self.average, self.parameters, 1 - decay)
        return float(total)
