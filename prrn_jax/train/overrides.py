"""From a config file, `--config.field=value` overrides and the starting weights to a `Config`."""

import ast
import difflib
import inspect
import logging
import runpy
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from prrn_jax.degrade import RECIPES
from prrn_jax.errors import UserError
from prrn_jax.model.judge import CELL
from prrn_jax.records import flatten
from prrn_jax.train.config import Config
from prrn_jax.train.fields import as_fields, check_field, from_fields
from prrn_jax.train.objectives import OBJECTIVES, objective_of
from prrn_jax.weights import ATMOSPHERE, JUDGE, VIDEO, Part, load_weights

log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[1]


def split_spec(spec: str) -> tuple[Path, str]:
    """The file and the preset of `path/to/config.py:preset` or `teacher:preset`."""
    name, preset = spec.rsplit(":", 1) if ":" in Path(spec).name else (spec, "")
    # The configs lie in the package once it is installed, and beside it in a checkout.
    for path in (Path(name), *(root / "configs" / f"{name}.py" for root in (_PACKAGE, _PACKAGE.parent))):
        if path.is_file():
            return path, preset
    raise UserError(
        f"There is no config {name}. Give a .py file, or `teacher`, `student` or `finetune`, then any :preset."
    )


def _typed(name: str, value: Any, defaults: Mapping[str, Any]) -> Any:
    """`value`, which may be text from the command line, as the field's type."""
    if name not in defaults:
        near = [field for field in defaults if field.endswith(f".{name}")] or difflib.get_close_matches(
            name, defaults, 1
        )
        remedy = f"Did you mean config.{near[0]}?" if near else "`prrn train --config=... --print-config` lists them."
        raise UserError(f"There is no field config.{name}. {remedy}")
    kind, parsed = type(defaults[name]), value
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
        raise UserError(f"config.{name} takes a value such as {defaults[name]!r}, not {value!r}.")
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


def _inherited(part: Part, source: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that a run takes from the weights that it starts from."""
    fixed = flatten(part.settings, "model.") | ({} if part.user_class else {"network": part.architecture})
    for name in sorted(fixed.keys() & given.keys()):
        if given[name] != fixed[name]:
            raise UserError(
                f"{source} holds weights of another shape: its {name} is {fixed[name]}, not {given[name]}. "
                f"Leave out --config.{name}, or start from other weights."
            )
    inherited = fixed | ({"data.target": part.trained_on["target"]} if "target" in part.trained_on else {})
    if "recipe" in part.trained_on and "data.recipe" not in given:
        rain = flatten(part.trained_on["recipe"], "rain.")
        inherited |= rain
        if same := [name for name in RECIPES if _rain_of(name).items() >= rain.items()]:
            inherited["data.recipe"] = same[0]
    return inherited


def _rain_of(recipe: str) -> dict[str, Any]:
    return flatten(asdict(RECIPES[recipe]), "rain.")


def _check(config: Config) -> None:
    """Refuse settings that contradict each other."""
    second_stage, fields = objective_of(config).second_stage, as_fields(config)
    if second_stage and not config.init_from:
        raise UserError("A student starts from a teacher. Add --config.init_from=<the teacher's run folder>.")
    if second_stage and not config.data.real_dir:
        raise UserError("A student needs real rainy photos. Add --config.data.real_dir=<their folder>.")
    if not second_stage and config.data.real_dir:
        raise UserError("Only a student uses data.real_dir. Use configs/student.py, or add --config.stage=student.")
    if config.data.rehearsal and not (fields["data.pairs_dir"] or fields["data.clips_dir"]):
        raise UserError("Fine-tuning needs your pairs or clips. Add --config.data.pairs_dir or data.clips_dir.")
    if fields["data.rainy_dir"] and objective_of(config).part != JUDGE:
        raise UserError("Only configs/judge.py takes data.rainy_dir. A student takes its rain as data.real_dir.")
    if objective_of(config).part == JUDGE and config.data.crop % CELL:
        raise UserError(f"The judge's data.crop must be a multiple of {CELL}, not {config.data.crop}.")
    if (objective_of(config).part == ATMOSPHERE) != bool(fields["data.thumbnails_dir"]):
        raise UserError("configs/atmosphere.py, and no other, takes its photos as --config.data.thumbnails_dir.")
    if (objective_of(config).part == VIDEO) != bool(fields["data.sequences_dir"]):
        raise UserError("configs/video.py, and no other, takes its photos as --config.data.sequences_dir.")
    if config.hosts.count > 1 and not (config.hosts.coordinator or config.hosts.auto):
        raise UserError("Several hosts need --config.hosts.coordinator=<address:port of host 0>.")


def written_fields(spec: str) -> dict[str, Any]:
    """The fields that a config file sets."""
    path, preset = split_spec(spec)
    get_config = runpy.run_path(str(path)).get("get_config")
    if get_config is None:
        raise UserError(f"{path} is not a config: it must define get_config().")
    if preset and not inspect.signature(get_config).parameters:
        raise UserError(f"{path} has no presets. Leave out :{preset}.")
    return flatten((get_config(preset) if preset else get_config()).to_dict())


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """The settings of a run. Later wins: the recipe's numbers, the file, the starting weights, the overrides."""
    defaults = as_fields(Config())
    written, given = (
        {name: _typed(name, value, defaults) for name, value in fields.items()}
        for fields in (written_fields(spec), overrides or {})
    )
    asked = defaults | written | given
    values = defaults | _rain_of(asked["data.recipe"]) | written
    source, part = asked["init_from"], OBJECTIVES[asked["stage"]].part
    parts = load_weights(source).parts if source else {}
    # A network that the file names is as much the user's choice as one on the command line.
    named = {"network": asked["network"]} if asked["network"] != defaults["network"] else {}
    inherited = _inherited(parts[part], source, given | named) if part in parts else {}
    inherited = {name: value for name, value in inherited.items() if name in defaults}
    config = from_fields(values | inherited | given)
    _check(config)
    changed = {name.split(".")[0] for name in inherited if inherited[name] != values[name]} - {"data"}
    if changed:
        log.info("The settings of %s come from %s, not from the preset.", " and ".join(sorted(changed)), source)
    return config
