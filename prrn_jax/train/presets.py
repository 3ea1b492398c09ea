"""The presets: what `small` and `tiny` change in the paper's settings."""

from dataclasses import asdict
from typing import Any

from ml_collections import ConfigDict

from prrn_jax.errors import UserError
from prrn_jax.model import shape
from prrn_jax.records import flatten, nest
from prrn_jax.train.config import Config
from prrn_jax.train.fields import as_fields

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "small": {
        "model": asdict(shape.SMALL),
        "data": {
            "recipe": "wide",
            "target": "rain_free",
            "fresh": True,
            "scenes": 64,
            "crop": 96,
            "turns": False,
            "reuse": 8,
        },
        "loss": {"log_mse": 0.15, "log_mse_floor": 1e-3, "leftover": 2.0, "rain_weight": 4.0},
        "train": {
            "epochs": 16,
            "batch_size": 8,
            "optimizer": "soap",
            "learning_rate": 1.2e-3,
            "weight_decay": 0.05,
            "milestones": (),
            "warmup": 30,
            "cooldown": 0.4,
            "average": 0.99,
            "log_every": 50,
        },
    },
    "tiny": {
        "model": asdict(shape.TINY),
        "data": {"pairs": 24, "max_side": 128, "crop": 32},
        "train": {"steps": 150, "batch_size": 4, "learning_rate": 2e-3, "validate_every": 150, "checkpoint_every": 150},
    },
}
# The shipped streak network's loss. Going on under another one undoes part of what that network has learned.
STREAKS_LOSS = {"log_mse": 0.15, "log_mse_floor": 4e-4, "leftover": 2.0, "rain_weight": 7.0, "heavy_rain": 0.035}


def with_preset(config: ConfigDict, name: str) -> ConfigDict:
    """`config`, once a preset has made its changes."""
    if name not in PRESETS:
        raise UserError(f"There is no preset {name!r}. Choose one of {', '.join(PRESETS)}.")
    config.update_from_flattened_dict(flatten(PRESETS[name]))
    return config


def long_run(steps: int, learning_rate: float) -> ConfigDict:
    """The `small` teacher with the schedule on which the shipped networks are trained."""
    config = preset("small")
    config.train.update(steps=steps, learning_rate=learning_rate, warmup=100, cooldown=0.6, average=0.998)
    config.train.update(log_every=200, validate_every=2000, checkpoint_every=1000)
    return config


def preset(name: str) -> ConfigDict:
    """A preset's teacher. Its `rain` is empty: what you set there changes the recipe that `data.recipe` names."""
    fields = nest(as_fields(Config()))
    fields["rain"] = {effect: {} for effect, value in fields["rain"].items() if isinstance(value, dict)}
    return with_preset(ConfigDict(fields), name)
