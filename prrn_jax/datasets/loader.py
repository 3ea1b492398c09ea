"""The input pipeline. A sample is a pure function of the seed, the step and its index in the global batch."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import grain
import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.datasets.crops import crop_scene, crop_together
from prrn_jax.degrade import Recipe, Scene, draw, render

Records = Sequence[Mapping[str, np.ndarray]]
MARGIN = 8  # pixels rendered around a crop, so that blur and JPEG see what they would in a whole photo


class Batch(NamedTuple):
    """What a training step sees: float32 pictures in [0, 1]."""

    input: Any
    target: Any
    real: Any = None


class Raw(NamedTuple):
    """A batch as the host loads it: either 8-bit pairs, or scenes and keys for the device to rain on."""

    pair: Any = None
    scene: Scene | None = None
    key: Any = None
    real: Any = None


class _Stream:
    """Records in a new order each epoch. A slot of the batch keeps its record for `reuse` steps to save decoding."""

    def __init__(self, records: Records, *, seed: int, batch_size: int, reuse: int) -> None:
        self._order = grain.MapDataset.range(len(records)).shuffle(seed).repeat()
        self._read = lru_cache(2 * batch_size if reuse > 1 else 0)(records.__getitem__)
        self._batch_size, self._reuse = batch_size, reuse

    def __call__(self, step: int, slot: int) -> Any:
        turn = (step + slot * self._reuse // self._batch_size) // self._reuse
        return self._read(self._order[turn * self._batch_size + slot])


@dataclass(frozen=True)
class Feed:
    """Where batches come from."""

    records: Records
    target: str  # the field of a record, or of a fresh sample, to learn
    recipe: Recipe | None  # for fresh rain; None if the records are pairs
    crop: int
    batch_size: int
    seed: int
    reuse: int = 1
    turns: bool = False
    real: Records | None = None

    def batches(self, steps: range, slots: range | None = None) -> Iterator[Raw]:
        """These slots of these steps' batches, loaded ahead by Grain's threads."""
        settings = {"batch_size": self.batch_size, "reuse": self.reuse}
        synthetic = _Stream(self.records, seed=self.seed, **settings)
        real = _Stream(self.real, seed=self.seed + 1, **settings) if self.real is not None else None

        def sample(step: int, slot: int) -> Raw:
            rng, record = np.random.default_rng([self.seed, step, slot]), synthetic(step, slot)
            if self.recipe is None:
                raw = Raw(pair=crop_together([record["rainy"], record[self.target]], self.crop, rng, turns=self.turns))
            else:
                scene = crop_scene(record["clean"], record["depth"], self.crop + 2 * MARGIN, rng)
                raw = Raw(scene=scene, key=rng.integers(2**32, size=2, dtype=np.uint32))
            if real is None:
                return raw
            return raw._replace(real=crop_together([real(step, slot)["rainy"]], self.crop, rng, turns=self.turns)[0])

        def batch(step: int) -> Raw:
            samples = [sample(step, slot) for slot in slots or range(self.batch_size)]
            return jax.tree.map(lambda *leaves: np.stack(leaves), *samples)

        threads = 1 if jax.default_backend() == "cpu" else min(os.cpu_count() or 1, 16)
        options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
        return iter(grain.MapDataset.source(steps).map(batch).to_iter_dataset(options))

    def finish(self, raw: Raw) -> Batch:
        """The part of loading that runs on the device, under `jit`: fresh rain, and conversion to float."""
        real = None if raw.real is None else raw.real / 255
        if self.recipe is None:
            return Batch(raw.pair[:, 0] / 255, raw.pair[:, 1] / 255, real)
        recipe = self.recipe

        def rain(item: tuple[Scene, jax.Array]) -> list[jax.Array]:
            sample = render(item[0], draw(item[1], recipe))
            pair = sample.rainy, getattr(sample, self.target)
            return [jnp.round(picture[MARGIN:-MARGIN, MARGIN:-MARGIN] * 255) / 255 for picture in pair]

        # One by one, a CPU skips the effects that a sample lacks; an accelerator does better with all at once.
        items: Any = raw.scene, raw.key
        rainy, target = jax.lax.map(rain, items) if jax.default_backend() == "cpu" else jax.vmap(rain)(items)
        return Batch(rainy, target, real)
