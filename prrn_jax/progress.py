"""Messages and progress bars, on stderr."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from prrn_jax.media.files import printable

log = logging.getLogger(__name__)
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    """Prints messages above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print one message as plain text."""
        console.print(printable(record.getMessage()))


def duration(seconds: float) -> str:
    """A time in the largest unit of which it has two."""
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.1f} seconds"


def size(count: float) -> str:
    """A number of bytes, in words."""
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


@contextmanager
def bar(label: str, total: int, *, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with the time left; call the result after each item. Into a file it prints a line every half minute."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left {task.fields[note]}", markup=False),
    )
    with progress.Progress(
        *columns,
        console=console,
        disable=not (console.is_terminal and total),
        speed_estimate_period=600,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(printable(label), total=total, completed=done, note="")
        printed = time.monotonic()

        def advance(note: str = "", *, count: int = 1) -> None:
            nonlocal printed
            display.update(task, advance=count, note=printable(note))
            state = display.tasks[0]
            if display.disable and time.monotonic() - printed > 30:
                left = f", {duration(state.time_remaining)} left" if state.time_remaining else ""
                log.info("%s %d/%d%s %s", label, state.completed, total, left, note)
                printed = time.monotonic()

        yield advance
