"""Settings of the process that the commands make before JAX starts."""

import atexit
import ctypes
import gc
import itertools
import mmap
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_MADV_HUGEPAGE = 14
_PLUG, _WIDE_GAP = 2**13, 2**20  # bytes
_MOST_PLUGS = 2**16


def cache_dir() -> Path:
    """Where compiled programs and the BRISQUE model are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "prrn-jax"


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_stop_signals(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with the number of Ctrl-C, SIGTERM or a closed terminal's SIGHUP, except under `nohup`."""
    hang_up = getattr(signal, "SIGHUP", None)  # not on Windows
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN:
        numbers.append(hang_up)
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, lambda received, _: handle(received)))
        yield


def cache_compilations() -> None:
    """Keep compiled programs between runs, unless the user has chosen a place for them."""
    import jax

    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def collect_garbage_lazily() -> None:
    """Importing JAX makes a great many lasting objects; searching them for cycles slows both start and exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def release_freed_memory() -> None:
    """Hand back the gaps in glibc's heap, which threads that take turns with large blocks would otherwise widen."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def plug_heap_gaps() -> list[object]:
    """Blocks that fill the middling gaps in glibc's heap, for as long as they are kept.

    Compiling a large program leaves thousands, and `malloc` would search through them at each of XLA's operations.
    It takes the narrowest gap that fits, so those are used up once a block lands where a wide one did.
    """
    if platform.libc_ver()[0] != "glibc":
        return []
    import numpy as np

    wide = np.empty(_WIDE_GAP, np.uint8).ctypes.data
    plugs = (np.empty(_PLUG, np.uint8) for _ in range(_MOST_PLUGS))
    fitting = itertools.takewhile(lambda plug: not 0 <= plug.ctypes.data - wide < _WIDE_GAP, plugs)
    return list(fitting)


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system, and ask for huge pages. Call it before any thread starts.

    XLA allocates its scratch memory anew for each call, and faulting those pages in again can take 40% of a step.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    import resource  # not on Windows

    libc, trim_threshold, mmap_max, arena_max = ctypes.CDLL(None), -1, -4, -8
    for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
        libc.mallopt(option, value)
    # The advice stays with the heap's addresses once the block is freed. They take no memory until they are used.
    size = min(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 3, 8 * 2**30)
    libc.valloc.restype = ctypes.c_void_p
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        block = ctypes.c_void_p(libc.valloc(ctypes.c_size_t(size)))
        if block:
            libc.madvise(block, ctypes.c_size_t(size), _MADV_HUGEPAGE)
            libc.free(block)
