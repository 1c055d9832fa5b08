"""A dataset whose every version can be told whole or not, and checks of a whole store."""

from collections import Counter
from concurrent.futures import Executor, Future

import corrie
from corrie.store import open_store
from corrie.store.format import names
from corrie.store.format.head import read_head
from tests.producer.movies import Actor, Movie, fresh


def edition(label):
    """Records that all name their edition, and whose number depends on it."""
    return [Movie(n, f"{label}/{n}", [Actor(0, label)]) for n in range(2 + len(label) % 3)]


def label_of(state):
    """The edition that a state holds, having checked that it holds all of it and nothing else."""
    label = state[Movie][0].cast[0].name
    assert dict(state[Movie]) == {movie.id: movie for movie in edition(label)}
    return label


def assert_no_fork(store):
    """Java takes the first delta that it finds, so only committed ones may have Hollow's names."""
    blobs = [blob for entry in store.list("") if (blob := names.parse(entry.name))]
    origins = Counter(blob.origin for blob in blobs if blob.kind == "delta")
    assert set(origins.values()) <= {1}
    newest = read_head(store).version
    assert all(max(blob.versions) <= newest for blob in blobs)


def assert_sound(store, label):
    with open_store(store) as opened:
        assert_no_fork(opened)
        assert opened.list("corrie/staged/") == ()
    report = corrie.verify(store)
    assert (report.problems, report.notes) == ([], [])
    assert label_of(fresh(store)) == label


def assert_java_agrees(java, directory):
    """Java, going by deltas from the oldest version of the same schemas, sees what corrie sees."""
    entries = corrie.log(directory)
    changes = [index for index, entry in enumerate(entries) if entry.schema_changed]
    entries = entries[: changes[0] + 1] if changes else entries
    with corrie.Consumer(directory, follow=False) as consumer:
        states = [consumer.at(entry.version) for entry in reversed(entries)]
    java.walk(directory, states)
    java.walk(directory, states[-1:])


class Inline(Executor):
    """Writes snapshots in the cycle's own thread, so that the store's calls have one order."""

    def submit(self, job):
        future = Future()
        future.set_result(job())
        return future
