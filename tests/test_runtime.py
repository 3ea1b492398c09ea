import platform

import pytest
from helpers import finish, start

_FRAGMENTED = """
import numpy as np
from prrn_jax.runtime import keep_freed_memory, plug_heap_gaps

keep_freed_memory()
blocks = [np.empty(size, np.uint8) for size in np.random.default_rng(0).integers(20_000, 90_000, 400)]
gaps = [range(block.ctypes.data, block.ctypes.data + block.size) for block in blocks[:-2:2]]
del blocks[:-2:2]

def lands_in_a_gap():
    address = np.empty(16_000, np.uint8).ctypes.data
    return any(address in gap for gap in gaps)

plugs = plug_heap_gaps()
print(lands_in_a_gap(), sum(plug.size for plug in plugs) < 1.5 * sum(map(len, gaps)))
del plugs
print(sum(any(block.ctypes.data in gap for gap in gaps) for block in [np.empty(16_000, np.uint8) for _ in gaps]) > 100)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the gaps are glibc's")
def test_plugs_fill_the_heaps_gaps_and_no_more_until_they_are_dropped():
    assert finish(start("-c", _FRAGMENTED)).split() == ["False", "True", "True"]
