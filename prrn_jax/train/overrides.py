"""From a config file, `--config.field=value` overrides and the starting weights to a `Config`."""

import ast
import difflib
import logging
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.infer.weights import Weights, load_weights
from prrn_jax.records import flatten, from_dict
from prrn_jax.train.config import Config, check, check_field

log = logging.getLogger(__name__)
_DEFAULTS = flatten(asdict(Config()))
_PACKAGE = Path(__file__).parents[1]


def split_spec(spec: str) -> tuple[Path, str]:
    """The file and the preset of `path/to/config.py:preset` or `teacher:preset`."""
    name, preset = spec.rsplit(":", 1) if ":" in Path(spec).name else (spec, "")
    # The configs lie in the package once it is installed, and beside it in a checkout.
    for path in (Path(name), *(root / "configs" / f"{name}.py" for root in (_PACKAGE, _PACKAGE.parent))):
        if path.is_file():
            return path, preset
    raise UserError(f"There is no config {name}. Give a .py file, or `teacher` or `student`, then :preset.")


def _typed(name: str, value: Any) -> Any:
    """`value`, which may be text from the command line, as the field's type."""
    if name not in _DEFAULTS:
        near = [field for field in _DEFAULTS if field.endswith(f".{name}")] or difflib.get_close_matches(
            name, _DEFAULTS, 1
        )
        remedy = f"Did you mean config.{near[0]}?" if near else "`prrn train --config=... --print-config` lists them."
        raise UserError(f"There is no field config.{name}. {remedy}")
    kind, parsed = type(_DEFAULTS[name]), value
    if isinstance(value, str) and kind is not str:
        try:
            parsed = ast.literal_eval(value.capitalize() if kind is bool else value)
        except (ValueError, SyntaxError):
            parsed = None
    if kind is tuple and isinstance(parsed, int | float | list):
        parsed = flatten({name: parsed if isinstance(parsed, list) else [parsed]})[name]
    if (kind is float and type(parsed) is int) or (kind is bool and parsed in (0, 1)):
        parsed = kind(parsed)
    if type(parsed) is not kind:
        raise UserError(f"config.{name} takes a value such as {_DEFAULTS[name]!r}, not {value!r}.")
    check_field(name, parsed)
    return parsed


def parse_overrides(arguments: Sequence[str]) -> dict[str, str]:
    """`--config.a.b=1` and `--config.a.b 1` as {"a.b": "1"}. Anything else is refused."""
    overrides, rest = {}, iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if not flag.startswith("--config."):
            raise UserError(f"Unexpected argument {argument!r}. Set a field as --config.train.steps=100.")
        if not equals and (value := next(rest, "--")).startswith("--"):
            raise UserError(f"{flag} needs a value, as in {flag}=<value>.")
        overrides[flag.removeprefix("--config.")] = value
    return overrides


def _inherited(weights: Weights, source: str, given: Mapping[str, Any]) -> dict[str, Any]:
    shape = flatten(asdict(weights.shape), "model.")
    for name in shape.keys() & given.keys():
        if given[name] != shape[name]:
            raise UserError(
                f"{source} holds weights of another shape: its {name} is {shape[name]}, not {given[name]}. "
                f"Leave out --config.{name}, or start from other weights."
            )
    inherited = shape | {"data.target": weights.target}
    if "data.recipe" not in given:
        inherited |= flatten(asdict(weights.recipe), "rain.")
        for name, recipe in RECIPES.items():
            if recipe == weights.recipe:
                inherited["data.recipe"] = name
    return inherited


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """The settings of a run. Later wins: the recipe's numbers, the file, the starting weights, the overrides."""
    path, preset = split_spec(spec)
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise UserError(f"{path} is not a config: it must define get_config().")
    written = flatten((get_config(preset) if preset else get_config()).to_dict())
    given = {name: _typed(name, value) for name, value in (overrides or {}).items()}
    values = _DEFAULTS | {name: _typed(name, value) for name, value in written.items()}

    # A preset fills `rain` from its recipe. When another recipe is named, only the file's own edits carry over.
    filled = [flatten(asdict(recipe), "rain.") for recipe in RECIPES.values()]
    edits = min(({name: values[name] for name in rain if values[name] != rain[name]} for rain in filled), key=len)
    values |= flatten(asdict(RECIPES[(values | given)["data.recipe"]]), "rain.") | edits

    changed: set[str] = set()
    if source := (values | given)["init_from"]:
        inherited = _inherited(load_weights(source), source, given)
        changed = {name.split(".")[0] for name in inherited if inherited[name] != values[name]} - {"data"}
        values |= inherited
    nested = ConfigDict(asdict(Config()), type_safe=False)
    nested.update_from_flattened_dict(values | given)
    config = from_dict(Config, nested.to_dict())
    check(config)
    if changed:
        log.info("The settings of %s come from %s, not from the preset.", " and ".join(sorted(changed)), source)
    return config
