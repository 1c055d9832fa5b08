"""Java may write two records with one key. A table then serves one, wherever the two are stored."""

import random
from dataclasses import dataclass
from io import BytesIO

import pytest

import corrie
from corrie import blobs


@corrie.record(key="id")
@dataclass(frozen=True)
class Row:
    id: int
    no: int


def keyed_by_no(blob):
    """As Java would write it, with no checksum."""
    content = blob.getvalue()[:-16].replace(b"corrie.checksum", b"corrie.no_check")
    return BytesIO(content.replace(b"\x01\x00\x02id", b"\x01\x00\x02no"))


@pytest.mark.parametrize("seed", range(4))
def test_a_key_counts_once_though_a_delta_repeats_it(seed):
    draw, rows = random.Random(seed), {it: Row(it, it) for it in range(300)}
    writer = blobs.Writer(Row)
    writer.write(rows.values(), snapshot=(blob := BytesIO()))
    state = blobs.read_snapshot(keyed_by_no(blob))
    for step in range(1, 40):
        changed = draw.sample(range(300), 5)
        rows |= {it: Row(it, 1000 * step + it) for it in changed}
        if step % 10 == 0:
            rows[changed[0]] = Row(changed[0], rows[draw.randrange(300)].no)
        writer.write(rows.values(), delta=(blob := BytesIO()))
        state = blobs.apply_delta(state, keyed_by_no(blob))
        keys = {it.no for it in rows.values()}
        assert sorted(state["Row"]) == sorted(keys) and len(state["Row"]) == len(keys)
    assert len(keys) < len(rows)
