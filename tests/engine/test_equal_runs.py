"""Short runs of bytes are compared a word at a time, and every byte must count."""

import string

import pytest
import xxhash

import corrie
from corrie.testing.helpers import Item, put_item


def resealed(blob):
    return blob[:-8] + xxhash.xxh3_64_digest(blob[:-16])


@pytest.mark.parametrize("size", [5, 7, 8, 9, 16, 17, 31, 32, 33])
def test_a_snapshot_that_differs_from_the_deltas_in_any_one_byte_is_found(tmp_path, size):
    text = string.ascii_letters[:size]
    with corrie.Producer(tmp_path, Item, snapshot_every=1) as producer:
        put_item(producer, 0)
        snapshot = tmp_path / f"snapshot-{put_item(producer, 0, text)}"
    assert corrie.verify(tmp_path).problems == []
    sound = snapshot.read_bytes()
    start = sound.rindex(text.encode())
    for at in range(start, start + size):
        snapshot.write_bytes(resealed(sound[:at] + b"?" + sound[at + 1 :]))
        (problem,) = corrie.verify(tmp_path).problems
        assert "other values than were written" in problem
