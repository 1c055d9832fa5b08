import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

import corrie
from corrie import DataError, LockedError, Producer, UsageError
from corrie.store import MemoryStore
from tests.producer.movies import Actor, Movie, files, fresh, movies, put, titles


@corrie.record(key="code")
@dataclass
class Country:
    code: str


@pytest.fixture
def store():
    return MemoryStore()


@pytest.fixture
def producer(store):
    with Producer(store, Movie) as producer:
        producer.publish(movies(10))
        yield producer


def test_publish_replaces_all_of_a_type_and_returns_the_version(store, producer):
    first = producer.version
    version = producer.publish(iter(movies(3, "b")), tags={"source": "nightly"})
    assert first < version == producer.version == fresh(store).version
    assert titles(fresh(store)) == titles(producer.state) == {n: f"Movie {n}b" for n in range(3)}
    assert fresh(store).tags["source"] == "nightly"
    assert producer.last_cycle.counts["Movie"] == (3, 10)


def test_before_the_first_cycle_there_is_no_version_and_nothing_is_announced(store):
    with Producer(store, Movie) as producer:
        assert (producer.version, producer.state, producer.last_cycle) == (None, None, None)
    assert list(store.list("")) == []


def test_a_cycle_takes_every_root_type_in_any_mixture(store):
    with Producer(store, Movie, Country) as producer:
        with producer.cycle() as first:
            first.add_all([Movie(1, "A"), Country("NO"), Movie(2, "B")])
            assert (first.prior, first.version) == (None, None)
        with producer.cycle() as second:
            second.add(Movie(2, "B"))
            second.add({"code": "SE"}, type=Country)
        assert second.prior.version == first.version < second.version
        producer.publish([Country("DK")])
    assert (list(fresh(store)[Movie]), list(fresh(store)[Country])) == ([2], ["DK"])


def test_the_steps_of_an_update_take_effect_in_order(store, producer):
    with producer.update() as update:
        update.put(Movie(0, "first"))
        update.put({"id": 0, "title": "last", "cast": []})
        update.put_if_absent(Movie(1, "ignored"))
        update.delete(Movie, 2)
        update.put_if_absent(Movie(2, "back"))
        update.put(Movie(20, "gone again"))
        update.delete_all("Movie", [20, 404, *range(3, 10)])
    assert titles(fresh(store)) == {0: "last", 1: "Movie 1", 2: "back"}


def test_no_change_gives_no_version_even_after_a_restart(tmp_path):
    with Producer(tmp_path, Movie, heartbeat=None) as producer:
        version = producer.publish(movies(10))
    before = files(tmp_path)
    with Producer(tmp_path, Movie, heartbeat=None) as producer:
        assert producer.publish(movies(10)[::-1], tags={"run": "2"}) == version
        assert put(producer, movies(10)[3]) == put(producer) == version
        assert not producer.last_cycle.changed
    after = files(tmp_path)
    assert {name for name in after if after[name] != before.get(name)} == {"corrie/head"}


def test_a_restarted_producer_goes_on_with_a_delta(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        first = producer.publish(movies(100))
    with Producer(tmp_path, Movie) as producer:
        assert producer.version == first
        second = put(producer, Movie(1, "new"))
        assert producer.last_cycle.counts["Movie"] == (1, 1)
    assert (tmp_path / f"delta-{first}-{second}").exists()


@pytest.mark.parametrize("error", [OSError("the database went away"), KeyboardInterrupt()])
def test_input_that_raises_halfway_leaves_no_trace(store, producer, error):
    def breaking():
        yield Movie(77, "never", [Actor(77, "never")])
        raise error

    version = producer.version
    with pytest.raises(type(error)):
        producer.publish(breaking())
    with pytest.raises(type(error)), producer.update() as update:
        update.put(Movie(78, "never"))
        raise error
    assert (update.version, fresh(store).version) == (None, version)
    put(producer, Movie(0, "next"))
    assert sorted(fresh(store)[Movie]) == list(range(10))
    assert "never" not in {text.value for text in fresh(store)["String"].records()}


def test_an_error_that_is_caught_inside_the_block_still_fails_it(store, producer):
    version = producer.version
    with pytest.raises(DataError, match=r"earlier error.*title"), producer.update() as update:
        update.put(Movie(0, "good"))
        with pytest.raises(DataError):
            update.put(Movie(1, 42))
    assert fresh(store).version == version < put(producer, Movie(0, "good"))


@pytest.mark.parametrize(
    ("records", "error", "message"),
    [
        ([Movie(1, "a"), Movie(1, "b")], DataError, r"Movie.*\b1\b"),
        ([Movie(2**64, "a")], DataError, rf"Movie\.id.*{2**64}"),
        ([Movie(1, "a"), "b"], DataError, "Movie"),
        ([{"id": 1, "title": "a", "cast": [], "titel": "b"}], DataError, "titel"),
        ([Country("NO")], UsageError, "publishes Movie, not Country"),
        ([Actor(1, "a")], UsageError, "Actor is stored only inside other records"),
        ([Movie(1, "a"), Actor(1, "a")], DataError, "one type, but got Movie and Actor"),
        (Movie(1, "a"), UsageError, "put a single record in a list"),
        ({"id": 1}, UsageError, "put a single record in a list"),
    ],
)
def test_bad_input_fails_by_name_and_leaves_the_producer_usable(producer, records, error, message):
    version = producer.version
    with pytest.raises(error, match=message):
        producer.publish(records)
    assert producer.publish(movies(10)) == version


def test_no_rows_do_not_empty_a_type_unless_that_is_allowed(store, producer):
    with pytest.raises(DataError, match=r"no records for Movie, which has 10.*allow_empty=True"):
        producer.publish(movie for movie in [])
    with pytest.raises(DataError, match="no records for Movie"), producer.cycle():
        pass
    assert len(fresh(store)[Movie]) == 10
    version = producer.publish([], allow_empty=True)
    assert {size.records for size in fresh(store).sizes().values()} == {0}
    assert producer.publish([]) == version


def test_a_cycle_that_forgets_one_of_its_types_is_refused(store):
    with Producer(store, Movie, Country) as producer:
        producer.publish([Country("NO")])
        with pytest.raises(DataError, match="no records for Country"), producer.cycle() as cycle:
            cycle.add(Movie(1, "A"))


def test_records_that_were_read_can_be_put_back(store, producer):
    version = producer.version
    assert producer.publish(producer.state[Movie].values()) == version
    assert put(producer, producer.state["Movie"][1], producer.state["Actor"][1]) == version


def test_delete_all_takes_an_arrow_column_but_neither_a_table_nor_one_text_key(producer):
    import pyarrow as pa

    table = pa.table({"id": [1, 2]})
    for keys in (table, "12"):
        with pytest.raises(UsageError, match="delete_all takes"), producer.update() as update:
            update.delete_all(Movie, keys)
    with producer.update() as update:
        update.delete_all(Movie, table["id"])
    assert len(producer.state[Movie]) == 8


@pytest.mark.parametrize(
    "tags", [{"a": 1}, {"corrie.roots": "x"}, {"a": "\U0001f600" * 11_000}, ["a"]]
)
def test_tags_that_cannot_be_stored_are_refused_before_any_input_is_read(producer, tags):
    records = iter(movies(1))
    with pytest.raises(UsageError, match="tag"):
        producer.publish(records, tags=tags)
    assert list(records) == movies(1)


def test_a_block_cannot_be_nested_closed_from_inside_or_used_after_its_end(producer):
    with producer.update() as update:
        for call in (lambda: producer.publish(movies(1)), producer.close):
            with pytest.raises(UsageError, match="already under way"):
                call()
        update.put(Movie(0, "kept"))
    assert producer.state[Movie][0].title == "kept"
    with pytest.raises(UsageError, match="has ended"):
        update.put(Movie(0, "late"))
    producer.close()
    with pytest.raises(UsageError, match="is closed"):
        producer.publish(movies(1))


def test_cycles_of_several_threads_run_one_after_another(store, producer):
    def increment(_):
        with producer.update() as update:
            update.put(Movie(0, update.prior[Movie][0].title + "+"))
        return update.version

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(increment, range(40)))) == 40
    assert fresh(store)[Movie][0].title == "Movie 0" + "+" * 40


def test_several_threads_can_fill_one_cycle(producer):
    many = movies(400)
    with producer.cycle() as cycle, ThreadPoolExecutor(4) as pool:
        list(pool.map(cycle.add_all, [many[start::8] for start in range(8)]))
    assert dict(producer.state[Movie]) == {movie.id: movie for movie in many}


def test_a_second_producer_is_refused_and_told_who_writes(tmp_path):
    with Producer(tmp_path, Movie) as first:
        with pytest.raises(LockedError, match=rf"process {os.getpid()} on .*wait="):
            Producer(tmp_path, Movie)
        with pytest.raises(LockedError, match=r"after 0\.05 s"):
            Producer(tmp_path, Movie, wait=0.05)
        assert first.publish(movies(1))


def test_a_standby_takes_over_from_the_last_version(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        with Producer(tmp_path, Movie) as first:
            standby = pool.submit(Producer, tmp_path, Movie, wait=True)
            version = first.publish(movies(3))
            assert not standby.done()
        with standby.result(60) as second:
            assert second.version == version < put(second, Movie(3, "D"))


def test_a_producer_that_is_dropped_unclosed_gives_up_its_place_and_its_thread(tmp_path):
    before = set(threading.enumerate())
    Producer(tmp_path, Movie).publish(movies(1))
    gc.collect()
    Producer(tmp_path, Movie).close()
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.parametrize("leaves_by", [SystemExit, UsageError])
def test_a_child_that_leaves_an_inherited_block_publishes_nothing(tmp_path, leaves_by):
    child = None
    with Producer(tmp_path, Movie) as producer:
        try:
            with producer.update() as update:
                update.put(Movie(1, "parent"))
                if child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                    assert not (tmp_path / "announced.version").exists()
                elif leaves_by is SystemExit:
                    raise SystemExit
        finally:
            if child == 0:
                os._exit(sys.exc_info()[0] is not leaves_by)
    assert titles(fresh(tmp_path)) == {1: "parent"}


def test_a_forked_child_is_refused_and_harms_nothing(tmp_path):
    def is_refused(call):
        try:
            call()
        except UsageError as error:
            return "after a fork" in str(error)

    with Producer(tmp_path, Movie) as producer:
        with producer.update() as update:
            update.put(Movie(1, "parent"))
            if (child := os.fork()) == 0:
                status = 1
                try:
                    calls = [lambda: update.put(Movie(2, "x")), lambda: producer.publish(movies(1))]
                    producer.close()
                    status = not all(map(is_refused, calls))
                finally:
                    os._exit(status)
            assert os.waitpid(child, 0)[1] == 0
        with pytest.raises(LockedError):
            Producer(tmp_path, Movie)
    assert titles(fresh(tmp_path)) == {1: "parent"}
