import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

import corrie
from corrie import BlobError, Consumer, Producer, SchemaError, StoreError, UsageError
from corrie.producer import events, staged_version
from corrie.store import Announcement, MemoryStore, open_store
from corrie.store.format.announcement import read_announcement
from corrie.store.read.fetching import fetch_lineage
from tests.producer.movies import Actor, Movie, files, fresh, movies, put, titles, versions_with


def edit(producer, times):
    return [put(producer, Movie(0, f"edit {producer.version}")) for _ in range(times)]


@pytest.mark.parametrize(
    "setting",
    [
        {"compression": "zip"},
        {"snapshot_every": 0},
        {"snapshot_executor": 4},
        {"target_shard_bytes": 1.5},
        {"minter": 1},
        {"heartbeat": 0},
        {"wait": "soon"},
        {"staging": "no/such/directory"},
        {"metadata": {"a": 1}},
        {"keep": 0},
        {"keep_for": True},
        {"validators": [None]},
        {"listeners": print},
        {"announcer": 5},
        {"parts": {"../x": ["Actor"]}},
        {"parts": {"a": ["Actor"], "b": [Actor]}},
        {"schemas": 5},
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_by_name_before_the_store_is_touched(tmp_path, setting):
    with pytest.raises(UsageError, match=next(iter(setting)).removesuffix("s")):
        Producer(tmp_path / "store", Movie, **setting)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("compression", "magic"), [("gzip", b"\x1f\x8b"), ("zstd", b"\x28\xb5")])
def test_every_blob_is_compressed_and_the_setting_may_change(tmp_path, compression, magic):
    with Producer(tmp_path, Movie, compression=compression, snapshot_every=1) as producer:
        producer.publish(movies(10))
        edit(producer, 1)
    assert {path.read_bytes()[:2] for path in tmp_path.glob("*-*")} == {magic}
    with Producer(tmp_path, Movie) as producer:
        put(producer, Movie(0, "plain"))
    assert (titles(fresh(tmp_path))[0], corrie.verify(tmp_path).problems) == ("plain", [])


@pytest.mark.parametrize("place", ["memory", "directory", None])
def test_staging_leaves_no_file_behind(tmp_path, monkeypatch, place):
    monkeypatch.setattr(staged_version, "_SPILL_BYTES", 100)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    store = MemoryStore()
    with Producer(store, Movie, staging=tmp_path if place == "directory" else place) as producer:
        producer.publish(movies(10))
        assert edit(producer, 2)[-1] == fresh(store).version
    assert list(tmp_path.iterdir()) == []


def test_a_staging_directory_that_fails_is_named(tmp_path):
    (place := tmp_path / "stage").mkdir()
    with Producer(MemoryStore(), Movie, staging=place) as producer:
        place.rmdir()
        with pytest.raises(StoreError, match=r"cannot stage snapshot-\d+ in .*stage"):
            producer.publish(movies(1))
        place.mkdir()
        assert producer.publish(movies(1))


def test_snapshot_every_is_kept_to_across_a_restart(tmp_path):
    with Producer(tmp_path, Movie, snapshot_every=3) as producer:
        versions = [producer.publish(movies(2)), *edit(producer, 7)]
    with Producer(tmp_path, Movie, snapshot_every=3) as producer:
        versions += edit(producer, 3)
    assert versions_with("snapshot", tmp_path) == versions[::3]


def test_by_default_a_snapshot_follows_when_the_deltas_outweigh_half_of_one(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        first = producer.publish(movies(3000))
        edit(producer, 3)
        large = producer.publish(movies(3000, "b"))
    assert versions_with("snapshot", tmp_path) == [first, large]


def test_cycles_go_on_while_a_snapshot_is_written_and_close_waits_for_it(tmp_path):
    go = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(go.wait, 10)
        with Producer(tmp_path, Movie, snapshot_executor=executor) as producer:
            first, second = producer.publish(movies(100)), producer.publish(movies(100, "b"))
            third = producer.publish(movies(100, "c"))
            assert versions_with("snapshot", tmp_path) == [first]
            lineage = fetch_lineage(open_store(tmp_path), third)
            assert (lineage.snapshot, lineage.next_snapshot) == (first, second)
            threading.Timer(0.05, go.set).start()
        assert versions_with("snapshot", tmp_path) == [first, second]
    assert titles(fresh(tmp_path, second))[5] == "Movie 5b"


def test_cycles_cannot_outrun_a_slow_snapshot_and_its_retention_for_ever():
    store, go = MemoryStore(), threading.Event()
    with (
        ThreadPoolExecutor(1) as executor,
        Producer(store, Movie, snapshot_executor=executor, keep=1) as producer,
    ):
        executor.submit(go.wait, 10)
        producer.publish(movies(1))
        edit(producer, 101)
        threading.Timer(0.1, go.set).start()
        edit(producer, 1)
        assert go.is_set()


def test_the_lineage_tells_the_truth_about_the_store(tmp_path):
    with Producer(tmp_path, Movie, snapshot_every=30) as producer:
        versions = [producer.publish(movies(2)), *edit(producer, 40)]
    with Producer(tmp_path, Movie, snapshot_every=30) as producer:
        versions += edit(producer, 30)
    store = open_store(tmp_path)
    for index, version in enumerate(versions):
        lineage = fetch_lineage(store, version)
        steps = [
            (old, store.size(f"delta-{old}-{new}"), store.size(f"reversedelta-{new}-{old}"))
            for old, new in itertools.pairwise(versions[: index + 1])
        ][::-1]
        backlog = steps[: index - versions.index(lineage.snapshot)]
        assert list(lineage.steps) == steps[:64]
        assert lineage.snapshot_bytes == store.size(f"snapshot-{lineage.snapshot}")
        assert lineage.backlog_deltas == len(backlog) < 60
        assert lineage.backlog_bytes == sum(step[1] for step in backlog)


def test_versions_are_the_utc_time_and_rise_when_the_clock_steps_back(monkeypatch):
    now = datetime(2031, 2, 3, 4, 5, 6, tzinfo=UTC).timestamp()
    monkeypatch.setattr(time, "time", lambda: now)
    with Producer(MemoryStore(), Movie) as producer:
        assert producer.publish(movies(1)) == 20310203040506001
        now -= 3600
        assert edit(producer, 2) == [20310203040506002, 20310203040506003]
        now += 3601
        assert edit(producer, 1) == [20310203040507001]


def test_a_minter_must_rise_and_the_default_keeps_its_number_of_digits():
    store, numbers = MemoryStore(), iter([100, 100, 2**63 - 1, 105])
    with Producer(store, Movie, minter=lambda prior: next(numbers)) as producer:
        producer.publish(movies(1))
        for _ in range(2):
            with pytest.raises(UsageError, match="must be an int from 101"):
                edit(producer, 1)
        assert edit(producer, 1) == [105]
    with Producer(store, Movie) as producer:
        assert edit(producer, 1) == [106]


class Channel:
    def __init__(self):
        self.heard = []

    def announce(self, announcement):
        self.heard.append(announcement)
        raise ConnectionError("the broker is down")

    def listen(self, callback):
        raise NotImplementedError

    def close(self):
        raise AssertionError("it is the user's to close")


@pytest.mark.parametrize("metadata", [{"n": "3"}, lambda state: {"n": str(len(state[Movie]))}])
def test_an_announcer_gets_the_metadata_and_its_failure_costs_no_version(metadata, caplog):
    store, channel = MemoryStore(), Channel()
    with Producer(store, Movie, announcer=channel, metadata=metadata) as producer:
        version = producer.publish(movies(3))
    [heard] = channel.heard
    assert (
        heard == read_announcement(store) == Announcement(version, heard.chain, 1, None, {"n": "3"})
    )
    assert "the broker is down" in caplog.text


def test_optional_parts_get_files_of_their_own_and_are_kept_to_after_a_restart(tmp_path):
    with Producer(tmp_path, Movie, parts={"cast": [Actor, "ListOfActor"]}) as producer:
        first = producer.publish(movies(10))
    with Consumer(tmp_path, follow=False) as consumer:
        with Producer(tmp_path, Movie, snapshot_every=1) as producer:
            second = put(producer, Actor(1, "Ada"))
        consumer.refresh()
        assert consumer.state[Movie][1].cast[0].name == "Ada"
    assert {path.name for path in tmp_path.glob("*_cast-*")} == {
        f"snapshot_cast-{first}",
        f"snapshot_cast-{second}",
        f"delta_cast-{first}-{second}",
        f"reversedelta_cast-{second}-{first}",
    }
    assert corrie.verify(tmp_path).problems == []


def test_the_parts_may_change_but_may_not_name_a_type_that_is_absent(tmp_path):
    with Producer(tmp_path, Movie, parts={"cast": "Actor"}) as producer:
        first = producer.publish(movies(10))
    with Producer(tmp_path, Movie, parts={"cast": "Actr"}) as producer:
        with pytest.raises(SchemaError, match="the part cast names Actr"):
            put(producer)
        assert producer.version == first
    with Consumer(tmp_path, follow=False) as consumer:
        with Producer(tmp_path, Movie, parts={}) as producer:
            second = put(producer, Actor(1, "Ada"))
        consumer.refresh()
        assert consumer.state[Actor][1].name == "Ada"
        consumer.refresh(to=first)
        assert consumer.state[Actor][1].name == "Actor 1"
    assert list(tmp_path.glob(f"snapshot_*-{second}")) == []


def test_smaller_shards_change_the_blobs_and_not_the_data(tmp_path):
    sizes = set()
    for name, settings in {"a": {}, "b": {"target_shard_bytes": 256}}.items():
        with Producer(tmp_path / name, Movie, **settings) as producer:
            version = producer.publish(movies(500))
        sizes.add((tmp_path / name / f"snapshot-{version}").stat().st_size // 100)
    assert len(sizes) == 2
    assert dict(fresh(tmp_path / "a")[Movie]) == dict(fresh(tmp_path / "b")[Movie])


def test_holes_can_be_filled_in_the_fewest_shards():
    @corrie.record(key="id", shards=8)
    @dataclass
    class Row:
        id: int

    touched = {}
    for fewest in (False, True):
        with Producer(MemoryStore(), Row, fill_fewest_shards=fewest) as producer:
            producer.publish(Row(n) for n in range(200))
            producer.publish(Row(n) for n in range(160, 200))
            before = producer.state.data.dump("Row").keys()
            put(producer, *(Row(n) for n in range(1000, 1016)))
            touched[fewest] = {at % 8 for at in producer.state.data.dump("Row").keys() - before}
    assert (len(touched[False]), len(touched[True])) == (8, 1)


@pytest.mark.parametrize("writer", ["write_delta", "write_reverse_delta"])
def test_the_integrity_check_stops_a_well_formed_delta_that_is_wrong(tmp_path, monkeypatch, writer):
    real, changes = getattr(staged_version, writer), []

    def writes_an_earlier_change(output, header, change, prior):
        changes.append(change)
        real(output, header, changes[0], prior)

    with Producer(
        tmp_path, Movie, heartbeat=None, validators=[lambda old, new: not old]
    ) as producer:
        producer.publish(movies(10))
        before = files(tmp_path)
        monkeypatch.setattr(staged_version, writer, writes_an_earlier_change)
        with pytest.raises(corrie.ValidationError):
            put(producer, Movie(1, "one thing"))
        with pytest.raises(BlobError):
            put(producer, Movie(2, "another"))
        assert files(tmp_path) == before


def test_a_snapshot_that_is_wrong_is_not_published_and_a_later_one_is(tmp_path, monkeypatch):
    seen, real = [], staged_version.write_snapshot
    with Producer(tmp_path, Movie, snapshot_every=1, listeners=[seen.append]) as producer:
        first, stale = producer.publish(movies(10)), producer.state

        def writes_stale_data_once(output, header, state, shards):
            monkeypatch.undo()
            real(output, header, stale, shards)

        monkeypatch.setattr(staged_version, "write_snapshot", writes_stale_data_once)
        _, third = edit(producer, 2)
    errors = [type(event.error) for event in seen if isinstance(event, events.SnapshotEnded)]
    assert errors == [BlobError, type(None)]
    assert versions_with("snapshot", tmp_path) == [first, third]


def test_the_integrity_check_can_be_turned_off():
    with Producer(MemoryStore(), Movie, check_integrity=False) as producer:
        producer.publish(movies(1))
        assert {"stage", "check"} & producer.metrics().durations.keys() == {"stage"}
