"""Blobs on plain streams."""

from functools import partial
from io import BytesIO

import pytest

import corrie
from corrie import blobs
from tests.consumer.stores import Item, bump, content, items


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_a_snapshot_a_delta_and_its_reverse_round_trip(compression):
    writer, snapshot, delta, reverse = blobs.Writer(Item), BytesIO(), BytesIO(), BytesIO()
    writer.write(items(3), snapshot=snapshot, tags={"from": "test"}, compression=compression)
    writer.write([Item(1, "only")], delta=delta, reverse_delta=reverse, compression=compression)
    for stream in (snapshot, delta, reverse):
        stream.seek(0)
    assert blobs.read_header(BytesIO(snapshot.getvalue())).tags["from"] == "test"
    first = blobs.read_snapshot(snapshot)
    second = blobs.apply_delta(first, delta)
    back = blobs.apply_delta(second, reverse)
    assert [state.version for state in (first, second, back)] == [1, 2, 1]
    assert list(second[Item].values()) == [Item(1, "only")]
    assert dict(back[Item]) == dict(first[Item]) == dict(enumerate(items(3)))
    with pytest.raises(corrie.BlobError, match="does not start from"):
        blobs.apply_delta(second, BytesIO(delta.getvalue()))


def flips(sound):
    for bit in range(8 * len(sound)):
        yield sound[: bit // 8] + bytes([sound[bit // 8] ^ 1 << bit % 8]) + sound[bit // 8 + 1 :]


def zeroed_tails(sound):
    return (sound[:size].ljust(len(sound), b"\0") for size in range(len(sound)))


@pytest.mark.parametrize("harms", [flips, zeroed_tails])
@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
@pytest.mark.parametrize("kind", ["snapshot", "delta", "reverse_delta"])
def test_no_single_fault_makes_a_blob_pass_for_one_without_a_checksum(kind, compression, harms):
    writer, blob, tags = blobs.Writer(Item), BytesIO(), {"by": "corrie"}
    first = writer.write(items(4)[1:], tags=tags)
    second = writer.write(items(3), tags=tags, compression=compression, **{kind: blob})
    read, expected = {
        "snapshot": (blobs.read_snapshot, second),
        "delta": (partial(blobs.apply_delta, first), second),
        "reverse_delta": (partial(blobs.apply_delta, second), first),
    }[kind]
    refused = 0
    for damaged in harms(blob.getvalue()):
        try:
            state = read(BytesIO(damaged))
        except corrie.BlobError:
            refused += 1
        else:
            assert (content(state), state.tags["by"]) == (content(expected), "corrie")
    assert refused > len(blob.getvalue()) / 2


def test_a_stores_deltas_apply_to_a_saved_copy_of_its_state(link, producer):
    (second,) = bump(producer, 1)
    saved = BytesIO()
    blobs.write_snapshot(corrie.Consumer(link, follow=False).state, saved)
    (third,) = bump(producer, 1)
    copy = blobs.read_snapshot(BytesIO(saved.getvalue()))
    state = blobs.apply_delta(copy, link.store.open(f"delta-{second}-{third}"))
    assert (state.version, content(state)) == (third, content(producer.state))


def test_a_writer_goes_on_from_a_state_and_survives_bad_records():
    first = blobs.Writer(Item).write(items(3))
    writer, delta = blobs.Writer(Item, prior=first), BytesIO()
    for bad in ([Item(1, "a"), Item(1, "b")], [Item(1, "a"), "text"]):
        with pytest.raises(corrie.DataError):
            writer.write(bad, delta=delta)
    writer.write(items(4), delta=delta)
    assert list(blobs.apply_delta(first, BytesIO(delta.getvalue())).diff(first)[Item].added) == [3]


@pytest.mark.parametrize("wrong", [{"tags": {"rows": 5}}, {"version": 2.0}], ids=str)
def test_a_writer_refuses_what_a_header_cannot_hold(wrong):
    with pytest.raises(corrie.UsageError, match=next(iter(wrong))):
        blobs.Writer(Item).write([], **wrong)
