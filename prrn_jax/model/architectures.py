"""The networks by name. A new one is a module that keeps the contract of `network.py`, and a line in this table."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from prrn_jax.errors import UserError
from prrn_jax.model.atmosphere import Atmosphere
from prrn_jax.model.drops import DropNet
from prrn_jax.model.judge import Judge
from prrn_jax.model.network import Network
from prrn_jax.model.prrn import PRRN
from prrn_jax.model.user_network import user_network
from prrn_jax.model.video import VideoNet

ARCHITECTURES: dict[str, Any] = {
    "prrn": PRRN,
    "drops": DropNet,
    "judge": Judge,
    "video": VideoNet,
    "atmosphere": Atmosphere,
}


@cache
def _built(name: str, kind: Any, settings: str) -> Network:
    return Network(name, kind, json.loads(settings))


def find_network(name: str, settings: Mapping[str, Any] | None = None) -> Network:
    """The network of this name in the table, or the user's `FILE.py:CLASS`. Only one that has settings takes them."""
    if ":" in name:
        return user_network(name)
    if name not in ARCHITECTURES:
        raise UserError(f"There is no network {name!r}. Choose one of {', '.join(ARCHITECTURES)}, or FILE.py:CLASS.")
    kind = ARCHITECTURES[name]
    taken = {key: value for key, value in (settings or {}).items() if key in getattr(kind, "setting_names", ())}
    return _built(name, kind, json.dumps(taken, sort_keys=True))
