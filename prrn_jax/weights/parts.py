"""A trained model: named parts, each with its architecture and its arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prrn_jax.errors import UserError
from prrn_jax.model.architectures import ARCHITECTURES, find_network
from prrn_jax.model.network import Network, Params
from prrn_jax.model.user_network import USER

STREAKS, DROPS, JUDGE, VIDEO, ATMOSPHERE = "streaks", "drops", "judge", "video", "atmosphere"
_AS_WRITTEN = "Use the file as `prrn train` wrote it."


@dataclass(frozen=True)
class Part:
    """One network's weights."""

    architecture: str
    settings: Mapping[str, Any]
    params: Params
    trained_on: Mapping[str, Any] = field(default_factory=dict)  # plain JSON, which deraining does not read

    @property
    def user_class(self) -> str | None:
        """The name of the class, if the network is a user's own."""
        return self.architecture.removeprefix(USER) if self.architecture.startswith(USER) else None

    @property
    def size(self) -> int:
        """How many numbers it holds."""
        return sum(value.size for value in self.params.values())


@dataclass(frozen=True)
class Weights:
    """The parts, and the fingerprints of the photos that they were trained on."""

    parts: Mapping[str, Part]
    fingerprints: tuple[int, ...] = ()
    origin: str = field(default="The weights", compare=False)  # for messages

    def _built_in(self, part: Part) -> Network:
        if part.architecture not in ARCHITECTURES:
            raise UserError(f"{self.origin} needs the network {part.architecture!r}. Upgrade prrn-jax to run it.")
        try:
            if check_size := getattr(ARCHITECTURES[part.architecture], "check_size", None):
                check_size(part.settings, len(part.params), part.size)
            return find_network(part.architecture, part.settings)
        except (TypeError, ValueError, OverflowError) as error:
            raise UserError(f"{self.origin} declares a network that it can't be. {error} {_AS_WRITTEN}") from error

    def network(self, name: str, own: Sequence[Network] = (), *, flag: str = "--network") -> Network:
        """The network that a part's weights fit. A user's must be among their `own`: a file never causes an import."""
        if name not in self.parts:
            raise UserError(f"{self.origin} has no {name} network. Use other weights, such as the shipped ones.")
        part = self.parts[name]
        if part.user_class is None:
            network, remedy = self._built_in(part), _AS_WRITTEN
        elif same_name := [network for network in own if network.architecture == part.architecture]:
            network, remedy = same_name[0], f"Give {part.user_class} as it was when it was trained."
        else:
            raise UserError(
                f"{self.origin} holds the weights of your own network {part.user_class}. "
                f"Add {flag}=FILE.py:{part.user_class}."
            )
        for key in sorted(part.params.keys() | network.shapes.keys()):
            found = np.shape(part.params[key]) if key in part.params else "missing"
            if found != (expected := network.shapes.get(key, "absent")):
                raise UserError(
                    f"{self.origin} holds weights of another shape than its network: {key} is {found}, not {expected}. "
                    + remedy
                )
        return network


def require_finite(output: np.ndarray) -> np.ndarray:
    """A network's output, unless it would come out as a black picture."""
    if not np.isfinite(output).all():
        raise UserError("The weights are damaged: their output overflows or is NaN. Use other weights.")
    return output
