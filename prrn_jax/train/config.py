"""A run's settings, as frozen dataclasses. The defaults are the paper's teacher; `sources/settings.py` has `data`."""

import math
from dataclasses import dataclass, field

from prrn_jax.degrade import Recipe
from prrn_jax.model.shape import ModelShape
from prrn_jax.sources.settings import Data

EPOCH = 5000  # crops


@dataclass(frozen=True)
class Loss:
    """The teacher's loss is `1 - SSIM + log_mse * log(1 + MSE / log_mse_floor)`; the student's is eq. 10."""

    log_mse: float = 0.0
    log_mse_floor: float = 1e-4
    leftover: float = 1.0  # in that MSE, the weight of pixels that are still too bright
    rain_weight: float = 1.0  # and of pixels that the rain changed
    heavy_rain: float = 0.0  # the RMS of a crop's rain at which those two weights have half their effect; 0 is none
    fidelity: float = 20.0  # λ1
    alignment: float = 0.001  # λ2


@dataclass(frozen=True)
class Train:
    """How to learn, and on what."""

    epochs: int = 520
    steps: int = 0  # optimiser updates; 0 takes them from `epochs`
    batch_size: int = 12  # over all devices and hosts
    optimizer: str = "adam"
    learning_rate: float = 5e-4
    weight_decay: float = 0.0
    milestones: tuple[float, ...] = (0.6,)  # shares of the run if below 1, otherwise steps
    decay: float = 0.5  # the factor at each milestone
    warmup: int = 0  # steps
    cooldown: float = 0.0  # the last share of the run, over which the rate falls to 0
    average: float = 0.0  # decay of the moving average that is saved as the weights; 0 saves the last step's
    log_every: int = 10
    validate_every: int = 1000
    checkpoint_every: int = 500
    parallel: str = "auto"  # a CPU's cores each by itself; otherwise "jit"
    devices: int = 0  # on each host; 0 uses all
    micro_batch: int = 0  # crops on a device at once; 0 fits the memory
    precision: str = "auto"
    remat: str = "auto"

    @property
    def total_steps(self) -> int:
        """The run's length."""
        return self.steps or math.ceil(self.epochs * EPOCH / self.batch_size)

    @property
    def milestone_steps(self) -> tuple[int, ...]:
        """The milestones in steps."""
        return tuple(max(1, round(at * self.total_steps if at < 1 else at)) for at in self.milestones)


@dataclass(frozen=True)
class Hosts:
    """Training over several hosts with `jax.distributed`."""

    auto: bool = False  # let JAX find the others, on a TPU pod or under Slurm or Open MPI
    coordinator: str = ""  # address:port of host 0
    count: int = 1
    index: int = 0


@dataclass(frozen=True)
class Config:
    """Everything about a run."""

    stage: str = "teacher"
    seed: int = 0
    init_from: str = ""  # a weights file, a run's folder, or "shipped"
    network: str = "prrn"  # or your own, as FILE.py:CLASS
    model: ModelShape = field(default_factory=ModelShape)  # of a PRRN
    data: Data = field(default_factory=Data)
    rain: Recipe = field(default_factory=Recipe)
    loss: Loss = Loss()
    train: Train = Train()
    hosts: Hosts = Hosts()
