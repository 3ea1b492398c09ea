"""A run's settings, as frozen dataclasses. The defaults are the paper's teacher."""

import math
from dataclasses import dataclass, field
from typing import Any

from prrn_jax.datasets import REAL_BUILDERS
from prrn_jax.degrade import RECIPES, Recipe
from prrn_jax.errors import UserError
from prrn_jax.model.shape import ModelShape

EPOCH = 5000  # crops


@dataclass(frozen=True)
class Data:
    """What to learn from."""

    clean_dir: str = ""  # clean photos to rain on; without them, built-in scenes
    pairs_dir: str = ""  # the user's own pairs, in place of MPRain
    real_dir: str = ""  # unpaired real rain, for the student
    real_set: str = "real_rain"  # the builder that reads `real_dir`
    cache_dir: str = ""  # TFDS's data_dir
    recipe: str = "paper"  # the starting values of `rain`
    target: str = "clean"
    fresh: bool = False  # new rain at every step, in place of stored pairs
    pairs: int = 0  # stored training pairs; 0 is 5,000 from photos and 192 from built-in scenes
    scenes: int = 0  # built-in scenes beside the photos
    depth_model: str = ""  # an ONNX file or Hugging Face name, for photos without a depth map
    max_side: int = 1024  # larger clean photos are reduced to this
    beam: bool = False
    crop: int = 128
    turns: bool = True  # quarter turns of pairs and real photos, beside flips
    reuse: int = 1  # steps for which a decoded photo is cropped again


@dataclass(frozen=True)
class Loss:
    """The teacher's loss is `1 - SSIM + log_mse * log(1 + MSE / log_mse_floor)`; the student's is eq. 10."""

    log_mse: float = 0.0
    log_mse_floor: float = 1e-4
    leftover: float = 1.0  # in that MSE, the weight of pixels that are still too bright
    rain_weight: float = 1.0  # and of pixels that the rain changed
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
    model: ModelShape = field(default_factory=ModelShape)
    data: Data = Data()
    rain: Recipe = field(default_factory=Recipe)
    loss: Loss = Loss()
    train: Train = Train()
    hosts: Hosts = Hosts()

    @property
    def steps(self) -> int:
        return self.train.steps or math.ceil(self.train.epochs * EPOCH / self.train.batch_size)

    @property
    def milestones(self) -> tuple[int, ...]:
        """The milestones in steps."""
        return tuple(max(1, round(at * self.steps if at < 1 else at)) for at in self.train.milestones)


CHOICES = {
    "stage": ("teacher", "student"),
    "data.real_set": tuple(REAL_BUILDERS),
    "data.recipe": tuple(RECIPES),
    "data.target": ("clean", "rain_free"),
    "train.optimizer": ("adam", "soap"),
    "train.parallel": ("auto", "jit", "pmap"),
    "train.precision": ("auto", "float32", "bfloat16"),
    "train.remat": ("auto", "on", "off"),
}
_AT_LEAST = {
    "data.crop": 11,  # SSIM's window
    "data.max_side": 16,
    "loss.log_mse_floor": 1e-12,
    **dict.fromkeys(("data.reuse", "train.epochs", "train.batch_size", "hosts.count"), 1),
    **dict.fromkeys(("train.log_every", "train.validate_every", "train.checkpoint_every"), 1),
}
_SHARES = ("chance", "train.cooldown", "train.average")


def check_field(name: str, value: Any) -> None:
    """Refuse a value that no run could use."""
    if name in CHOICES and value not in CHOICES[name]:
        raise UserError(f"config.{name} can't be {value!r}. Choose one of {', '.join(CHOICES[name])}.")
    if isinstance(value, int | float) and not value >= _AT_LEAST.get(name, 0):
        raise UserError(f"config.{name} must be at least {_AT_LEAST.get(name, 0)}, not {value}.")
    if name.endswith(_SHARES) and value > 1:
        raise UserError(f"config.{name} must be between 0 and 1, not {value}.")
    if name.startswith("rain.") and isinstance(value, tuple) and (len(value) != 2 or value[0] > value[1]):
        raise UserError(f"config.{name} must be a range (low, high), not {value}.")


def check(config: Config) -> None:
    """Refuse settings that contradict each other."""
    student = config.stage == "student"
    if student and not config.init_from:
        raise UserError("A student starts from a teacher. Add --config.init_from=<the teacher's run folder>.")
    if student and not config.data.real_dir:
        raise UserError("A student needs real rainy photos. Add --config.data.real_dir=<their folder>.")
    if student and config.loss.alignment and not config.model.miam:
        raise UserError("The alignment loss needs MIAM. Use a teacher that has it, or --config.loss.alignment=0.")
    if not student and config.data.real_dir:
        raise UserError("Only a student uses data.real_dir. Use configs/student.py, or add --config.stage=student.")
    if config.data.pairs_dir and config.data.clean_dir:
        raise UserError("data.pairs_dir takes the place of data.clean_dir. Give one of them.")
    if config.hosts.count > 1 and not (config.hosts.coordinator or config.hosts.auto):
        raise UserError("Several hosts need --config.hosts.coordinator=<address:port of host 0>.")
