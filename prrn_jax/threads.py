"""Work on several threads, with its results in order."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from prrn_jax.runtime import cores

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_THREADS = 16


def thread_count() -> int:
    """One for each core, up to the number beyond which Python's own work would hold them all up."""
    return min(cores(), _MAX_THREADS)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], *, threads: int = 0, ahead: int = 0
) -> Generator[Result, None, None]:
    """`map` on `threads` (default: one a core), at most `ahead` items (default: two a thread) before its reader."""
    threads, waiting = threads or thread_count(), iter(items)
    pool = ThreadPoolExecutor(threads)
    try:
        started = deque(pool.submit(function, item) for item in itertools.islice(waiting, ahead or 2 * threads))
        while started:
            result = started.popleft().result()
            started.extend(pool.submit(function, item) for item in itertools.islice(waiting, 1))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[Item], *, ahead: int = 2) -> Generator[Item, None, None]:
    """The same items, which a thread of its own draws before they are needed."""
    waiting, end = iter(items), object()
    with closing(map_ahead(lambda _: next(waiting, end), itertools.count(), threads=1, ahead=ahead)) as drawn:
        yield from itertools.takewhile(lambda item: item is not end, drawn)  # type: ignore[misc]


def alongside(
    function: Callable[[Iterator[Item]], Iterable[Result]], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, from a function that may read ahead. `itertools.tee` would hold dozens of items."""
    waiting: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            waiting.append(item)
            yield item

    return ((waiting.popleft(), result) for result in function(noted()))
