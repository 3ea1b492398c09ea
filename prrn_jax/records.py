"""Frozen dataclasses from plain data, as JSON and configs hold them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar, get_type_hints

T = TypeVar("T")


def _frozen(value: Any) -> Any:
    return tuple(_frozen(item) for item in value) if isinstance(value, list | tuple) else value


def from_dict(kind: type[T], values: Mapping[str, Any]) -> T:
    """The inverse of `dataclasses.asdict`; lists become tuples, so the result can be hashed."""
    hints = get_type_hints(kind)
    fields = {}
    for name, value in values.items():
        hint: Any = hints.get(name)
        nested = isinstance(hint, type) and dataclasses.is_dataclass(hint)
        fields[name] = from_dict(hint, value) if nested else _frozen(value)
    return kind(**fields)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted names."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = _frozen(value)
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *groups, last = name.split(".")
        place = nested
        for group in groups:
            place = place.setdefault(group, {})
        place[last] = value
    return nested


def digest(*parts: Any) -> str:
    """A short, stable name for plain data and dataclasses."""
    text = json.dumps(parts, sort_keys=True, default=dataclasses.asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
