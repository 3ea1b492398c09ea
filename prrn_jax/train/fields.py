"""A `Config` as the dotted fields that users set, and what each may hold."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from prrn_jax.datasets import REAL_BUILDERS
from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.records import flatten, from_dict, nest
from prrn_jax.sources.kinds import KINDS
from prrn_jax.sources.settings import Ingredient
from prrn_jax.train.config import Config
from prrn_jax.train.objectives import OBJECTIVES

_CHOICES: dict[str, Any] = {
    "stage": OBJECTIVES,
    "data.real_set": REAL_BUILDERS,
    "data.recipe": RECIPES,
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
    **dict.fromkeys(("data.reuse", "data.sequences", "train.epochs", "train.batch_size", "hosts.count"), 1),
    **dict.fromkeys(("train.log_every", "train.validate_every", "train.checkpoint_every"), 1),
}
_UP_TO_ONE = ("chance", "data.rehearsal", "train.cooldown", "train.average")


def as_fields(config: Config) -> dict[str, Any]:
    """Every setting by its dotted name, with a folder and a share for each kind of source."""
    given, fields = {ingredient.kind: ingredient for ingredient in config.data.ingredients}, {}
    for name, value in flatten(asdict(config)).items():
        if name != "data.ingredients":
            fields[name] = value
            continue
        for kind in KINDS:
            _, fields[f"data.{kind}_dir"], fields[f"data.{kind}_share"] = given.get(kind, Ingredient(kind))
    return fields


def from_fields(fields: Mapping[str, Any]) -> Config:
    """The inverse of `as_fields`."""
    rest = dict(fields)
    ingredients = tuple(
        Ingredient(kind, rest.pop(f"data.{kind}_dir"), rest.pop(f"data.{kind}_share")) for kind in KINDS
    )
    config = from_dict(Config, nest(rest))
    return replace(config, data=replace(config.data, ingredients=ingredients))


def check_field(name: str, value: Any) -> None:
    """Refuse a value that no run could use."""
    if name in _CHOICES and value not in _CHOICES[name]:
        raise UserError(f"config.{name} can't be {value!r}. Choose one of {', '.join(_CHOICES[name])}.")
    if isinstance(value, int | float) and not _AT_LEAST.get(name, 0) <= value < float("inf"):
        raise UserError(f"config.{name} must be finite and at least {_AT_LEAST.get(name, 0)}, not {value}.")
    if name.endswith(_UP_TO_ONE) and value > 1:
        raise UserError(f"config.{name} must be between 0 and 1, not {value}.")
    if name.startswith("rain.") and isinstance(value, tuple) and (len(value) != 2 or value[0] > value[1]):
        raise UserError(f"config.{name} must be a range (low, high), not {value}.")
