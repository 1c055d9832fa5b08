"""The stored forms, spelt out: users' stores hold them, so they can never change."""

from dataclasses import replace

import pytest

from corrie.engine.blobs.header import BlobKind, Header
from corrie.errors import StoreError
from corrie.store import Announcement, MemoryStore
from corrie.store.format import names, tags
from corrie.store.format.head import Head, read_head
from corrie.store.format.heartbeat import Heartbeat, read_heartbeat
from corrie.store.format.lineage import LINEAGE_TAG, Lineage, Step, lineage_of


def holding(name, data):
    store = MemoryStore()
    store.swap(name, data, None)
    return store


@pytest.mark.parametrize(
    ("name", "blob"),
    [
        ("snapshot-7", names.snapshot(7)),
        ("header-7", names.header(7)),
        ("delta-6-7", names.BlobName(BlobKind.DELTA, version=7, origin=6)),
        ("reversedelta-7-6", names.reverse_delta(7, 6)),
        ("snapshot_a-1-7", names.snapshot(7).of_part("a-1")),
        ("delta_big_one-6-7", names.delta(6, 7).of_part("big_one")),
    ],
)
def test_blob_names_are_hollows(name, blob):
    assert (names.parse(name), str(blob)) == (blob, name)


@pytest.mark.parametrize("name", ["delta-6-7.tmp", "delta-7", "snapshot-", "announced.version"])
def test_other_names_are_no_blobs(name):
    assert names.parse(name) is None


ANNOUNCED = b'7\n{"corrie":1,"version":7,"chain":"c","counter":3,"newest":9,"metadata":{"a":"b"}}\n'


def test_the_announcement_starts_with_the_bare_version():
    announcement = Announcement(7, "c", 3, 9, {"a": "b"})
    assert (announcement.encode(), Announcement.decode(ANNOUNCED)) == (ANNOUNCED, announcement)


@pytest.mark.parametrize(
    "data", [b"5", b"5\r\n", b"5\nnoise", b"5" + ANNOUNCED[1:], b'5\n{"corrie":2,"version":5}']
)
def test_a_second_line_that_is_not_this_versions_is_ignored(data):
    assert Announcement.decode(data) == Announcement(5)


@pytest.mark.parametrize("data", [b"", b"\0\0\0", b"latest\n", b"9" * 5000])
def test_an_announcement_without_a_version_is_an_error(data):
    with pytest.raises(StoreError, match="not a version"):
        Announcement.decode(data)


def test_a_stale_announcement_is_told_from_a_pin_and_from_a_new_chain():
    seen = Announcement(9, "c", 5)
    assert Announcement(8, "c", 4).is_older_than(seen)
    assert not Announcement(8, "c", 6, newest=9).is_older_than(seen)
    assert not Announcement(8, "d", 1).is_older_than(seen)
    assert not Announcement(8).is_older_than(seen)


HEAD = (
    b'{"corrie":1,"chain":"c","version":7,"parent":6,"pin":5,"counter":3,"serial":4,"writer":"w",'
    b'"staged":["corrie/staged/w.1.delta-6-7"],"metadata":{},"oldest":2,"adopted":false}'
)


def test_the_head_reads_as_it_is_written_and_may_gain_keys():
    head = Head("c", 7, 6, 5, 3, 4, "w", (names.staged("w", 1, names.delta(6, 7)),), {}, 2)
    assert head.encode() == HEAD
    assert read_head(holding(names.HEAD, HEAD[:-1] + b',"more":1}')) == head


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HEAD[:30], "not JSON"),
        (HEAD.replace(b'"corrie":1', b'"corrie":2'), "needs a newer corrie"),
        (HEAD.replace(b'"version":7', b'"version":"7"'), "'version' is '7'"),
        (HEAD.replace(b"w.1.delta-6-7", b"notes.txt"), "not the name of a staged blob"),
    ],
)
def test_a_head_that_cannot_be_trusted_is_never_taken_for_an_empty_store(data, cause):
    with pytest.raises(StoreError, match=cause):
        read_head(holding(names.HEAD, data))


LINEAGE = Lineage(7, 77, (Step(6, 10, 11), Step(5, 12, 13)), 5, 900, 2, 22, 1, 7, {"T": (1, 0)})


def test_the_lineage_reads_as_it_is_written():
    text = (
        '{"corrie":1,"version":7,"state_tag":77,"steps":[[6,10,11],[5,12,13]],"snapshot":5,'
        '"snapshot_bytes":900,"backlog_deltas":2,"backlog_bytes":22,"schemas_since":1,'
        '"next_snapshot":7,"changes":{"T":[1,0]}}'
    )
    assert LINEAGE.encode() == text
    assert lineage_of(Header(0, 77, {}, {LINEAGE_TAG: text}), 7) == LINEAGE


def test_tags_that_java_copied_to_another_state_are_ignored():
    copied = {LINEAGE_TAG: LINEAGE.encode(), tags.ROOTS_TAG: tags.encode_roots(["T"], 77)}
    assert lineage_of(Header(77, 88, {}, copied), 8) is None
    assert lineage_of(Header(77, 88, {}, copied), 7) is None
    assert (tags.roots_of(copied, 77), tags.roots_of(copied, 88)) == ({"T"}, None)


def test_a_lineage_that_goes_round_in_a_circle_is_ignored():
    looping = replace(LINEAGE, steps=(Step(6, 1, 1), Step(7, 1, 1)))
    assert lineage_of(Header(0, 77, {}, {LINEAGE_TAG: looping.encode()}), 7) is None


def test_a_heartbeat_goes_stale_after_three_missed_beats():
    data = (
        b'{"corrie":1,"time":100.0,"interval_seconds":10.0,"host":"h","pid":1,"stopped":false,'
        b'"last_cycle_time":null,"failures":0}'
    )
    beat = read_heartbeat(holding(names.HEARTBEAT, data))
    assert (beat, beat.encode()) == (Heartbeat(100.0, 10.0, "h", 1), data)
    assert (beat.is_alive(129), beat.is_alive(131)) == (True, False)
    assert read_heartbeat(holding(names.HEARTBEAT, b"noise")) is None
