"""How a buffer is mapped, which some kernels mind and others do not."""

import sys
from pathlib import Path

import numpy as np
import pytest

from corrie.engine.base.memory import Buffer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux moves pages")


def mapping_count(content):
    start, stop = content.ctypes.data, content.ctypes.data + content.nbytes
    spans = [
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines()
    ]
    return sum(int(low, 16) < stop and start < int(high, 16) for low, high in spans)


def test_a_buffer_that_grows_keeps_its_content_in_one_mapping():
    """An older kernel refuses to move several, and only after it has unmapped their target."""
    buffer, filled = Buffer(), 0
    for size in (300_000, 2 << 20, (2 << 20) + 1, 5_000_000, 5_000_001, 12 << 20):
        buffer.grow(size)
        content = np.frombuffer(buffer, np.uint8)
        assert content[:filled].all() and not content[filled:].any()
        content[:], filled = 1, size
        assert mapping_count(content) == 1
        del content
