"""The input pipeline. A sample is a pure function of the seed, the step and its slot in the global batch."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import grain
import jax
import jax.numpy as jnp
import numpy as np

from prrn_jax.sources.source import Rain, Source
from prrn_jax.threads import map_ahead, thread_count


class Batch(NamedTuple):
    """What a training step sees: float32 pictures in [0, 1]."""

    input: Any
    target: Any
    real: Any = None
    weight: Any = None  # of each crop, if some only fill the batch up
    seed: Any = None  # of each crop, for a network's dropout
    rain: Any = None  # each crop's kind of `Rain`


class Loaded(NamedTuple):
    """A batch as the host loads it. A slot has a cut of every source, of which all but the chosen one are zeros."""

    cuts: tuple[Any, ...]
    choice: Any
    seed: Any
    real: Any = None
    weight: Any = None


def _epochs(source: Source, seed: int) -> Any:
    """The records' indices, in a new order each epoch."""
    return grain.MapDataset.range(len(source.records)).shuffle(seed).repeat()


@dataclass(frozen=True)
class Feed:
    """Batches from a mixture of sources."""

    sources: Sequence[Source]
    shares: Sequence[float]
    batch_size: int
    seed: int
    reuse: int = 1  # steps for which a slot of the batch keeps its record, to save decoding
    real: Source | None = None  # unpaired, beside each slot
    total_slots: int = 0  # if above `batch_size`, the further slots count for nothing
    rains: Sequence[Rain] = ()  # of each source; by default streaks

    def _order(self) -> Any:
        """The (source, record) at each place. The sources take turns as evenly as their shares allow."""
        orders = [_epochs(source, self.seed).map(lambda i, n=n: (n, i)) for n, source in enumerate(self.sources)]
        return grain.MapDataset.mix(orders, self.shares)

    def _blanks(self) -> list[Any]:
        """What stands in a slot for each source that does not fill it."""
        if len(self.sources) == 1:
            return [None]
        cuts = [source.cut(source.records[0], np.random.default_rng(0)) for source in self.sources]
        return jax.tree.map(np.zeros_like, cuts)

    def _sample(self, step: int, slot: int, choice: int, record: Any, real_record: Any, blanks: list[Any]) -> Loaded:
        rng = np.random.default_rng([self.seed, step, slot])
        cuts = (*blanks[:choice], self.sources[choice].cut(record, rng), *blanks[choice + 1 :])
        real = self.real and self.real.cut(real_record, rng)
        weight = None
        if self.total_slots > self.batch_size:
            weight = np.float32(self.total_slots / self.batch_size if slot < self.batch_size else 0)
        return Loaded(cuts, np.int32(choice), rng.integers(2**32, dtype=np.uint32), real, weight)

    def _visits(self, steps: range, slots: range) -> Iterator[tuple[int, int, range]]:
        """Each (slot, place in the records' order, steps) for which a record is read, in the order of need."""
        for step, slot in ((step, slot) for step in steps for slot in slots):
            # Staggered, so that the slots don't all change their records at one step.
            turn, age = divmod(step + slot * self.reuse // self.batch_size, self.reuse)
            if age == 0 or step == steps.start:
                yield slot, turn * self.batch_size + slot, range(step, min(step - age + self.reuse, steps.stop))

    def batches(self, steps: range, slots: range | None = None, *, threads: int = 0) -> Generator[Loaded, None, None]:
        """These slots of these steps' batches, loaded ahead on `threads` (default: one a core).

        A thread decodes a record and at once cuts all the crops that it gives, so none is decoded twice or kept.
        """
        slots, threads = slots or range(self.batch_size), threads or thread_count()
        order, blanks = self._order(), self._blanks()
        real_order = _epochs(self.real or self.sources[0], self.seed + 1)

        def visit(job: tuple[int, int, range]) -> tuple[int, list[Loaded]]:
            slot, place, span = job
            choice, index = order[place]
            record, real_record = (
                self.sources[choice].records[index],
                self.real and self.real.records[real_order[place]],
            )
            return slot, [self._sample(step, slot, choice, record, real_record, blanks) for step in span]

        ready: dict[int, deque[Loaded]] = {slot: deque() for slot in slots}
        ahead = 2 * max(threads, len(slots) // self.reuse)
        with closing(map_ahead(visit, self._visits(steps, slots), threads=threads, ahead=ahead)) as done:
            for _ in steps:
                while not all(ready.values()):
                    slot, samples = next(done)
                    ready[slot].extend(samples)
                yield jax.tree.map(lambda *leaves: np.stack(leaves), *(queue.popleft() for queue in ready.values()))

    def finish(self, loaded: Loaded, *, one_by_one: bool = True) -> Batch:
        """The part of loading that runs on the device, under `jit`.

        One by one, a CPU skips the sources and effects that a slot lacks. An accelerator does better with all at once.
        """

        def finish_slot(slot: Loaded) -> Batch:
            ways = [lambda n=n, source=source: source.finish(slot.cuts[n]) for n, source in enumerate(self.sources)]
            rainy, target = jax.lax.switch(slot.choice, ways)
            rain = jnp.array(self.rains or [Rain.STREAKS] * len(self.sources), jnp.int32)[slot.choice]
            return Batch(rainy, target, self.real and self.real.finish(slot.real)[0], slot.weight, slot.seed, rain)

        return jax.lax.map(finish_slot, loaded) if one_by_one else jax.vmap(finish_slot)(loaded)
