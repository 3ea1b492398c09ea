"""The data sets that a config asks for, as feeds for training and validation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from prrn_jax.datasets import REAL_BUILDERS, CleanPhotos, MpRain, RainPairs
from prrn_jax.datasets.loader import Feed
from prrn_jax.datasets.mp_rain import PAIR_SIDE
from prrn_jax.errors import UserError
from prrn_jax.train.config import Config

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feeds:
    train: Feed
    validation: Feed
    identity: list[str]  # changes when the photos do
    fingerprints: tuple[int, ...]


def _identity(builder: Any) -> str:
    return str(builder.info.full_name)


def _synthetic(config: Config, resumed: Sequence[str]) -> Any:
    data = config.data
    common: dict[str, Any] = {"data_dir": data.cache_dir or None}
    if data.pairs_dir:
        return RainPairs(folder=data.pairs_dir, **common)
    photos: dict[str, Any] = {name: getattr(data, name) for name in ("clean_dir", "scenes", "depth_model", "max_side")}
    if data.fresh:
        return CleanPhotos(**photos, **common)
    mp_rain = partial(MpRain, recipe=config.rain, pairs=data.pairs, beam=data.beam, **photos, **common)
    side = max(PAIR_SIDE, 2 * data.crop)
    if not resumed:
        return mp_rain(pair_side=None if side == PAIR_SIDE else side)
    parts = mp_rain(pair_side=side)
    return parts if _identity(parts) in resumed else mp_rain(pair_side=0)


def open_feeds(config: Config, resumed: Sequence[str] = ()) -> Feeds:
    """Build the data sets if need be, and open them. A run that resumes must get those that it had."""
    data = config.data
    builders = [_synthetic(config, resumed)]
    if config.stage == "student":
        builders.append(REAL_BUILDERS[data.real_set](folder=data.real_dir, data_dir=data.cache_dir or None))
    identity = [_identity(builder) for builder in builders]
    if resumed and identity != list(resumed):
        raise UserError(
            "The photos differ from those that this run was trained on. Give the same ones to resume it, "
            "or use another --workdir, with this run's folder as --config.init_from."
        )

    target = "target" if data.pairs_dir else data.target
    fresh = data.fresh and not data.pairs_dir
    fields = ("clean", "depth") if fresh else ("rainy", target)
    real = builders[1].records(builders[1].SPLIT, ["rainy"]) if builders[1:] else None
    train = Feed(
        records=builders[0].records("train", fields),
        target=target,
        recipe=config.rain if fresh else None,
        crop=data.crop,
        batch_size=config.train.batch_size,
        seed=config.seed,
        reuse=data.reuse,
        turns=data.turns,
        real=real if config.loss.alignment else None,
    )
    validation = replace(train, records=builders[0].records("test", fields), seed=0, reuse=1, turns=False, real=None)

    metadata = builders[0].info.metadata
    facts = [f"{len(train.records)} training and {len(validation.records)} validation records"]
    if "depth_source" in metadata:
        facts.append("depth: " + ", ".join(f"{kind} for {count}" for kind, count in metadata["depth_source"].items()))
    if "luminance_ratio" in metadata:
        facts.append(f"luminance ratio {metadata['luminance_ratio']:.2f}")
    if real is not None:
        facts.append(f"{len(real)} real photos")
    log.info("Data: %s, %s.", builders[0].name, "; ".join(facts))
    used = builders if train.real is not None else builders[:1]
    return Feeds(
        train,
        validation,
        identity=identity,
        fingerprints=tuple(value for builder in used for value in builder.info.metadata["fingerprints"]),
    )
