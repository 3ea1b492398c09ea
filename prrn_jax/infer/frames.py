"""Deraining the frames of a clip with the help of their neighbours."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from prrn_jax.threads import map_ahead
from prrn_jax.video.neighbours import REACH, Frame, flow_between, stacked

T = TypeVar("T")
Pair = tuple[np.ndarray, np.ndarray]  # a frame as given, and as the photo model leaves it


def _windows(items: Iterable[T], reach: int) -> Iterator[dict[int, T]]:
    """Each item with those within `reach` of it, by their offsets."""
    recent: deque[T | None] = deque([None] * reach, maxlen=2 * reach + 1)
    for item in itertools.chain(items, [None] * reach):
        recent.append(item)
        if len(recent) == recent.maxlen:
            yield {place - reach: other for place, other in enumerate(recent) if other is not None}


def _is_dry(pair: Pair) -> bool:
    return pair[0] is pair[1]


def _with_flow(near: dict[int, Pair]) -> Frame:
    """The flow is left out where no frame will follow it."""
    needed = not all(map(_is_dry, near.values()))
    flows = (flow_between(near[0][1], near[n][1]) if needed and n in near else None for n in (-1, 1))
    return Frame(*near[0], *flows)


def with_neighbours(
    pairs: Iterable[Pair], network: Callable[[np.ndarray], np.ndarray], threads: int
) -> Iterator[np.ndarray]:
    """The output of `network` for each frame's stack. Among frames that are all judged dry, a frame stays as it is."""

    def derained(near: dict[int, Frame]) -> np.ndarray:
        if len(near) == 1 or all(_is_dry(frame[:2]) for offset, frame in near.items() if abs(offset) <= 1):
            return near[0].derained
        return network(stacked(near))

    frames = map_ahead(_with_flow, _windows(pairs, REACH), threads=threads, ahead=threads)
    return map_ahead(derained, _windows(frames, REACH), threads=threads, ahead=threads)
