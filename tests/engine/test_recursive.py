"""Java allows recursive schemas, so damage can make a record that holds itself."""

from dataclasses import dataclass
from io import BytesIO

import pytest

import corrie
from corrie import blobs


@dataclass
class Leaf:
    id: int


@dataclass
class Node:
    id: int
    next: Leaf


@pytest.mark.parametrize("use", [hash, repr, corrie.to_json, lambda node: node == node.next])
def test_a_record_that_holds_itself_gives_an_error_and_no_crash(use):
    out = BytesIO()
    blobs.Writer(Node).write([Node(1, Leaf(1))], snapshot=out)
    unchecked = out.getvalue()[:-16].replace(b"corrie.checksum", b"no.checksum.due")
    looped = unchecked.replace(b"REFERENCE\0\4Leaf", b"REFERENCE\0\4Node")
    [node] = blobs.read_snapshot(BytesIO(looped))["Node"].records()
    assert node.next.next.id == 1
    with pytest.raises((RecursionError, corrie.BlobError)):
        use(node)
