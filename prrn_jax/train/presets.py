"""The presets behind configs/teacher.py and configs/student.py."""

from dataclasses import asdict

from ml_collections import ConfigDict

from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.model import shape
from prrn_jax.train.config import Config, Data, Loss, Train

PRESETS = {
    "paper": Config(),
    "small": Config(
        model=shape.SMALL,
        data=Data(recipe="wide", target="rain_free", fresh=True, scenes=64, crop=96, turns=False, reuse=8),
        rain=RECIPES["wide"],
        loss=Loss(log_mse=0.15, log_mse_floor=1e-3, leftover=2.0, rain_weight=4.0),
        train=Train(
            epochs=16,
            batch_size=8,
            optimizer="soap",
            learning_rate=1.2e-3,
            weight_decay=0.05,
            milestones=(),
            warmup=30,
            cooldown=0.4,
            average=0.99,
            log_every=50,
        ),
    ),
    "tiny": Config(
        model=shape.TINY,
        data=Data(pairs=24, max_side=128, crop=32),
        train=Train(steps=150, batch_size=4, learning_rate=2e-3, validate_every=150, checkpoint_every=150),
    ),
}


def preset(name: str) -> ConfigDict:
    """A preset's teacher."""
    if name not in PRESETS:
        raise UserError(f"There is no preset {name!r}. Choose one of {', '.join(PRESETS)}.")
    return ConfigDict(asdict(PRESETS[name]))
