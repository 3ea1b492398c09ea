"""The contract of a source of training crops.

A kind of source is a function from a folder and a `Catalogue` to its `Supply`s, named in `kinds.py`.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from prrn_jax.degrade import Recipe
from prrn_jax.errors import UserError
from prrn_jax.sources.settings import Data

log = logging.getLogger(__name__)


class Source(Protocol):
    """Records, and how one becomes an input and its target. Neither method may depend on anything but its arguments."""

    @property
    def records(self) -> Sequence[Any]:
        """Indexing decodes one. Several threads do so at once."""

    def cut(self, record: Any, rng: np.random.Generator) -> Any:
        """On the host: one random crop of a record, as arrays whose shapes never change."""

    def finish(self, cut: Any) -> tuple[jax.Array, jax.Array]:
        """On the device, under `jit`: the input and the target, as float32 (crop, crop, 3) in [0, 1]."""


class Rain(IntEnum):
    """What a source's input has that its target lacks. The judge learns from this."""

    STREAKS = 0
    LIFTED = 1  # streaks, of which the target may keep some
    DROPS = 2
    UNPAIRED = 3  # real rain, and the target is only the input again


class Supply(NamedTuple):
    """A source to train on, and its held-out twin."""

    name: str
    train: Source
    validation: Source
    share: float = 1.0  # of its kind's
    rain: Rain = Rain.STREAKS


@dataclass
class Catalogue:
    """The settings that sources are opened with, and a list of the data sets that they take."""

    data: Data
    recipe: Recipe
    resumed: Sequence[str] = ()  # the data sets of the run that goes on, if one does
    init_from: str = ""  # the weights that the run starts from
    data_sets: list[str] = field(default_factory=list)
    fingerprints: list[int] = field(default_factory=list)  # of the photos that are trained on

    @property
    def cache(self) -> dict[str, Any]:
        """The argument that tells a builder where to keep its records."""
        return {"data_dir": self.data.cache_dir or None}

    def refuse_other_photos(self) -> None:
        """A run resumes only on the data sets that it had."""
        raise UserError(
            "The photos differ from those that this run was trained on. Give the same ones to resume it, "
            "or use another --workdir, with this run's folder as --config.init_from."
        )

    def take(self, builder: Any, *, trained_on: bool = True) -> Any:
        """Build a data set if need be, note it, and return its builder."""
        if builder.info.full_name in self.data_sets:  # by another source
            return builder
        self.data_sets.append(str(builder.info.full_name))
        if self.resumed and self.data_sets[-1] not in self.resumed:
            self.refuse_other_photos()
        builder.download_and_prepare()
        metadata, splits = builder.info.metadata, sorted(builder.info.splits.items(), reverse=True)
        self.fingerprints += metadata["fingerprints"] if trained_on else []
        facts = [" and ".join(f"{split.num_examples} {name}" for name, split in splits) + " records"]
        if "depth_source" in metadata:
            facts.append("depth: " + ", ".join(f"{kind} for {n}" for kind, n in metadata["depth_source"].items()))
        if "luminance_ratio" in metadata:
            facts.append(f"luminance ratio {metadata['luminance_ratio']:.2f}")
        log.info("Data: %s, %s.", builder.name, "; ".join(facts))
        return builder
