"""Reading what format version 1 stored, in weights files and in checkpoints."""

import json
import re
from collections.abc import Mapping
from typing import Any

_RENAMED = {"moves": "resamplers", "whole": "summaries"}


def renamed(name: str) -> str:
    """An array's name today."""
    return re.sub(rf"\b({'|'.join(_RENAMED)})(?=[.-]\d)", lambda found: _RENAMED[found[0]], name)


def upgraded(metadata: Mapping[str, str], arrays: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A weights file's table of parts, and its arrays, as version 2 has them."""
    trained_on = {"recipe": json.loads(metadata["recipe"]), "target": metadata["target"]}
    parts = {"streaks": {"architecture": "prrn", "settings": json.loads(metadata["model"]), "trained_on": trained_on}}
    if any(name.startswith("atmosphere/") for name in arrays):
        parts["atmosphere"] = {"architecture": "atmosphere", "settings": {}, "trained_on": {}}
    return parts, {renamed(re.sub("^prrn/", "streaks/", name)): value for name, value in arrays.items()}
