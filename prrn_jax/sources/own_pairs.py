"""The user's own pairs."""

from prrn_jax.datasets import RainPairs
from prrn_jax.sources.rehearsal import rehearsal_of, truths_and_scenes
from prrn_jax.sources.source import Catalogue, Supply
from prrn_jax.sources.stored import stored_pairs


def open_own_pairs(folder: str, catalogue: Catalogue) -> list[Supply]:
    """The pairs in `folder`, with `data.rehearsal` of their share given to rendered rain."""
    data = catalogue.data
    pairs = catalogue.take(RainPairs(folder=folder, **catalogue.cache))
    rehearsal = [rehearsal_of(truths_and_scenes(pairs, catalogue), catalogue)] if data.rehearsal else []
    return [stored_pairs(pairs, "target", data, 1 - data.rehearsal), *rehearsal]
