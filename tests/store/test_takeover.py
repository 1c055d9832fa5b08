"""Going on from a chain that has no head, or one that Java has added to."""

import shutil
from pathlib import Path

import pytest

import corrie
from corrie import Producer, SchemaError
from corrie.store import MemoryStore
from corrie.store.errors import FencedError
from tests.producer.movies import Movie, files, fresh, movies, put, titles, versions_with

VECTORS = Path(__file__).parents[1] / "compat/vectors"


def counts(state):
    return {name: size.records for name, size in state.sizes().items()}


@pytest.mark.parametrize(
    "case", ["01-scalars", "07-maps", "10-resharding", "14-schema-change", "17-object-mapper"]
)
def test_a_producer_without_classes_goes_on_from_javas_chain(tmp_path, case):
    store = shutil.copytree(VECTORS / case / "store", tmp_path / "store")
    before, javas = files(store), fresh(store)
    with Producer(store) as producer:
        version = producer.publish([{"id": 1}], type="Extra", key="id")
    assert counts(fresh(store)) == {**counts(javas), "Extra": 1}
    assert corrie.log(store)[0].parent == javas.version < version
    assert corrie.verify(store).problems == []
    assert before.keys() <= files(store).keys()


def test_javas_optional_parts_must_be_declared(tmp_path):
    store = shutil.copytree(VECTORS / "16-optional-parts/store", tmp_path / "store")
    with pytest.raises(SchemaError, match=r"with the optional parts .*parts="):
        Producer(store)


def as_javas(store, announced):
    shutil.rmtree(store / "corrie")
    (store / "announced.version").write_text(str(announced))


def test_orphans_are_deleted_wherever_they_hang_and_older_runs_of_the_chain_stay(tmp_path):
    def numbered(store, numbers):
        minted = iter(numbers)
        with Producer(store, Movie, snapshot_every=1, minter=lambda _: next(minted)) as producer:
            for number in numbers:
                producer.publish(movies(3, str(number)))

    store, side, older = tmp_path / "store", tmp_path / "side", tmp_path / "older"
    numbered(older, [10, 11])
    numbered(store, [20])
    shutil.copytree(store, side)
    numbered(side, [21])
    numbered(store, [22, 23])
    for path in [*side.glob("*-*"), *older.glob("*-*")]:
        shutil.copy(path, store)
    as_javas(store, 22)
    assert len([note for note in corrie.verify(store).notes if "orphan" in note]) == 8
    with pytest.raises(corrie.StoreError, match="no version 21"):
        corrie.pin(store, 21)

    Producer(store, Movie).close()
    assert versions_with("header", store) == versions_with("snapshot", store) == [10, 11, 20, 22]
    assert {path.name for path in store.glob("delta-*")} == {"delta-10-11", "delta-20-22"}
    assert [entry.version for entry in corrie.log(store)] == [22, 20, 11, 10]


def test_pin_and_clean_leave_a_java_producers_cycle_alone(tmp_path):
    with Producer(tmp_path, Movie, snapshot_every=1) as producer:
        first, second, unannounced = (producer.publish(movies(n)) for n in (1, 2, 3))
    as_javas(tmp_path, second)
    corrie.pin(tmp_path, first)
    corrie.clean(tmp_path, keep=1)
    assert (fresh(tmp_path).version, corrie.unpin(tmp_path)) == (first, second)
    (tmp_path / "announced.version").write_text(str(unannounced))
    with Producer(tmp_path, Movie) as producer:
        assert (producer.version, len(producer.state[Movie])) == (unannounced, 3)


def test_a_live_producer_stops_when_java_announces_a_newer_version(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        version = producer.publish(movies(1))
        (tmp_path / "announced.version").write_text(str(version + 1))
        with pytest.raises(corrie.FencedError):
            producer.publish(movies(2))
    assert (tmp_path / "announced.version").read_text() == str(version + 1)


def test_a_damaged_end_of_the_chain_can_be_given_up(tmp_path):
    with Producer(tmp_path, Movie, snapshot_every=9) as producer:
        sound, damaged = producer.publish(movies(2)), put(producer, Movie(0, "lost"))
    (tmp_path / f"delta-{sound}-{damaged}").write_bytes(b"noise")
    with pytest.raises(corrie.CorrieError, match=f"delta-{sound}-{damaged}"):
        Producer(tmp_path, Movie)
    (tmp_path / "announced.version").write_text(str(sound))
    (tmp_path / "corrie/head").unlink()
    with Producer(tmp_path, Movie) as producer:
        put(producer, Movie(1, "new"))
    assert titles(fresh(tmp_path)) == {0: "Movie 0", 1: "new"}
    assert corrie.verify(tmp_path).problems == []


@pytest.mark.parametrize(
    "use", [fresh, Producer, corrie.log, lambda store: corrie.copy(store, store.parent / "mirror")]
)
def test_the_layout_of_hollows_example_publisher_is_named_as_the_cause(tmp_path, use):
    store = tmp_path / "store"
    (store / "snapshot").mkdir(parents=True)
    (store / "snapshot/5e1f09c2-7").write_bytes(b"a snapshot")
    (store / "snapshot.index").write_bytes(bytes([7]))
    (store / "announced.version").write_text("7")
    with pytest.raises(corrie.StoreError, match="layout of Hollow's example S3Publisher"):
        use(store)


class Overtaken(MemoryStore):
    """Runs `meanwhile` before the first call that `is_due`. Its leases exclude nobody."""

    meanwhile = None

    def overtake(self, is_due, meanwhile):
        self.is_due, self.meanwhile = is_due, meanwhile
        return self

    def lock(self):
        return MemoryStore().lock()

    def _before(self, *call):
        if self.meanwhile is not None and self.is_due(*call):
            meanwhile, self.meanwhile = self.meanwhile, None
            meanwhile()

    def list(self, folder):
        self._before("list", folder)
        return super().list(folder)

    def search(self, starts):
        self._before("list", "")
        return super().search(starts)

    def open(self, name):
        self._before("open", name)
        return super().open(name)

    def move(self, source, target):
        self._before("move", target)
        return super().move(source, target)


def publish(store, edition=""):
    with Producer(store, Movie) as producer:
        return producer.publish(movies(3, edition))


def add_type(store):
    """Its version has a snapshot, so all before it can be cleaned away."""
    with Producer(store) as producer:
        return producer.publish([{"id": 1}], type="Extra", key="id")


def test_a_first_version_that_comes_as_a_producer_starts_is_not_taken_for_damage():
    store = Overtaken()
    store.overtake(lambda *call: call == ("list", ""), lambda: publish(store))
    with Producer(store, Movie) as producer:
        assert len(producer.state[Movie]) == 3


def test_a_producer_whose_takeover_was_sent_twice_deletes_nothing_of_a_successors():
    class Resending(Overtaken):
        resends = 0

        def swap(self, name, data, expected):
            if name == "corrie/head" and self.resends:
                self.resends -= 1
                super().swap(name, data, expected)
                self.overtake(lambda *call: call == ("list", ""), lambda: publish(self, "new"))
            return super().swap(name, data, expected)

    publish(store := Resending())
    store.resends = 1
    Producer(store, Movie).close()
    assert titles(fresh(store))[0] == "Movie 0new"
    assert corrie.verify(store).problems == []


def test_a_producer_that_is_replaced_as_it_starts_says_so():
    def replace_and_clean():
        add_type(store)
        corrie.clean(store, keep=1)

    publish(store := Overtaken())
    store.overtake(lambda verb, _: verb == "open", replace_and_clean)
    with pytest.raises(FencedError):
        Producer(store, Movie)


def test_a_pin_does_not_take_the_blobs_that_were_cleaned_meanwhile_for_lost():
    publish(store := Overtaken())
    version = add_type(store)
    store.overtake(lambda verb, _: verb == "move", lambda: corrie.clean(store, keep=1))
    corrie.pin(store, version)
    assert store.meanwhile is None and fresh(store).version == version
