"""The input pipeline. A sample is a pure function of the seed, the step and its index in the global batch."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import grain
import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.datasets.crops import crop_scene, crop_together
from prrn_jax.degrade import Recipe, Scene, draw, render
from prrn_jax.threads import map_ahead, thread_count

Records = Sequence[Mapping[str, np.ndarray]]
MARGIN = 8  # pixels rendered around a crop, so that blur and JPEG see what they would in a whole photo


class Batch(NamedTuple):
    """What a training step sees: float32 pictures in [0, 1]."""

    input: Any
    target: Any
    real: Any = None
    weight: Any = None  # of each crop, if some only fill the batch up


class Raw(NamedTuple):
    """A batch as the host loads it: either 8-bit pairs, or scenes and keys for the device to rain on."""

    pair: Any = None
    scene: Scene | None = None
    key: Any = None
    real: Any = None
    weight: Any = None


def _epochs(records: Records, seed: int) -> Any:
    """The records' indices, in a new order each epoch."""
    return grain.MapDataset.range(len(records)).shuffle(seed).repeat()


@dataclass(frozen=True)
class Feed:
    """Where batches come from."""

    records: Records
    target: str  # the field of a record, or of a fresh sample, to learn
    recipe: Recipe | None  # for fresh rain; None if the records are pairs
    crop: int
    batch_size: int
    seed: int
    reuse: int = 1  # steps for which a slot of the batch keeps its record, to save decoding
    turns: bool = False
    real: Records | None = None
    total_slots: int = 0  # if above `batch_size`, the further slots count for nothing

    def _sample(self, step: int, slot: int, record: Any, real: Any) -> Raw:
        rng = np.random.default_rng([self.seed, step, slot])
        if self.recipe is None:
            raw = Raw(pair=crop_together([record["rainy"], record[self.target]], self.crop, rng, turns=self.turns))
        else:
            scene = crop_scene(record["clean"], record["depth"], self.crop + 2 * MARGIN, rng)
            raw = Raw(scene=scene, key=rng.integers(2**32, size=2, dtype=np.uint32))
        if self.total_slots > self.batch_size:
            raw = raw._replace(weight=np.float32((slot < self.batch_size) * self.total_slots / self.batch_size))
        if real is None:
            return raw
        return raw._replace(real=crop_together([real["rainy"]], self.crop, rng, turns=self.turns)[0])

    def _visits(self, steps: range, slots: range) -> Iterator[tuple[int, int, range]]:
        """Each (slot, place in the records' order, steps) for which a record is read, in the order of need."""
        for step, slot in ((step, slot) for step in steps for slot in slots):
            # Staggered, so that the slots don't all change their records at one step.
            turn, age = divmod(step + slot * self.reuse // self.batch_size, self.reuse)
            if age == 0 or step == steps.start:
                yield slot, turn * self.batch_size + slot, range(step, min(step - age + self.reuse, steps.stop))

    def batches(self, steps: range, slots: range | None = None, *, threads: int = 0) -> Generator[Raw, None, None]:
        """These slots of these steps' batches, loaded ahead on `threads` (default: one a core).

        A thread decodes a record and at once cuts all the crops that it gives, so none is decoded twice or kept.
        """
        slots, threads = slots or range(self.batch_size), threads or thread_count()
        order, real_order = _epochs(self.records, self.seed), _epochs(self.real or self.records, self.seed + 1)

        def visit(slot: int, place: int, span: range) -> tuple[int, list[Raw]]:
            record, real = self.records[order[place]], self.real and self.real[real_order[place]]
            return slot, [self._sample(step, slot, record, real) for step in span]

        ready: dict[int, deque[Raw]] = {slot: deque() for slot in slots}
        ahead = 2 * max(threads, len(slots) // self.reuse)
        with closing(
            map_ahead(lambda job: visit(*job), self._visits(steps, slots), threads=threads, ahead=ahead)
        ) as done:
            for _ in steps:
                while not all(ready.values()):
                    slot, samples = next(done)
                    ready[slot].extend(samples)
                yield jax.tree.map(lambda *leaves: np.stack(leaves), *(queue.popleft() for queue in ready.values()))

    def finish(self, raw: Raw) -> Batch:
        """The part of loading that runs on the device, under `jit`: fresh rain, and conversion to float."""
        real = None if raw.real is None else raw.real / 255
        if self.recipe is None:
            return Batch(raw.pair[:, 0] / 255, raw.pair[:, 1] / 255, real, raw.weight)
        recipe = self.recipe

        def rain(item: tuple[Scene, jax.Array]) -> list[jax.Array]:
            sample = render(item[0], draw(item[1], recipe))
            pair = sample.rainy, getattr(sample, self.target)
            return [jnp.round(picture[MARGIN:-MARGIN, MARGIN:-MARGIN] * 255) / 255 for picture in pair]

        # One by one, a CPU skips the effects that a sample lacks; an accelerator does better with all at once.
        items: Any = raw.scene, raw.key
        rainy, target = jax.lax.map(rain, items) if jax.default_backend() == "cpu" else jax.vmap(rain)(items)
        return Batch(rainy, target, real, raw.weight)
