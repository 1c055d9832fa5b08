"""Small stores that come out byte for byte the same on every run.

`python -m tests.compat.samples` writes them to `written/`, with what Java reads from them. It needs
`HOLLOW_JAR`, and keeps nothing unless Java reads all of them as corrie does.
"""

import json
import math
import os
import shutil
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from hashlib import shake_128
from pathlib import Path
from typing import Annotated

import corrie
from corrie import Float32, HashKey, Inline, Int32, TypeName
from corrie.runtime import env
from corrie.store import MemoryStore
from corrie.testing.helpers import get
from tests.compat.catalog import Movie, movies
from tests.compat.java import Java
from tests.compat.test_java_reads import VALUES, keyed
from tests.forms.test_round_trips import CASES

WRITTEN = Path(__file__).with_name("written")


class Chain(env.Env):
    """A store's versions. Time and chance depend on nothing but how many there are."""

    def __init__(self):
        self.store, self.states = MemoryStore(), []

    def time(self):
        return 1_700_000_000 + len(self.states)

    def random_bytes(self, count):
        return shake_128(b"%d" % len(self.states)).digest(count)

    @contextmanager
    def producer(self, cls, **settings):
        settings = {"snapshot_every": 1, "heartbeat": None, **settings}
        with env.using(self), corrie.Producer(self.store, cls, **settings) as producer:
            yield producer

    def publish(self, cls, *editions, **settings):
        with self.producer(cls, **settings) as producer:
            for records in editions:
                producer.publish(records, allow_empty=True, tags={"é\U0001f600": "a\0b"})
                self.states.append(producer.state)


def catalog(start, stop, edition):
    """With lists for sets, whose order would differ from one process to the next."""
    return [
        replace(it, genres=sorted(it.genres, key=repr), crew=sorted(it.crew, key=repr))
        for it in movies(start, stop, edition)
    ]


def fields(chain):
    """Each kind of value: alone, null, in a set, and as a map's key."""
    columns = [("id", int), ("nan", float), ("nan32", Float32)]
    for name, (kind, _) in VALUES.items():
        columns += [
            (f"one_{name}", kind | None),
            (f"set_{name}", Annotated[frozenset[kind], TypeName(f"Set{name}")]),
            (f"map_{name}", Annotated[dict[kind, Int32], TypeName(f"Map{name}")]),
        ]
    row = keyed("Row", columns)

    def make(count):
        cells = []
        for _, values in VALUES.values():
            some = values[:count]
            cells += [some[-1] if some else None, some, {it: n for n, it in enumerate(some)}]
        return row(count, math.nan, math.nan, *cells)

    rows = [make(count) for count in range(7)]
    chain.publish(row, rows[:3], rows[1:])


def forms(chain):
    """JSON, unions, subclasses, tuples, trees and the rest."""
    row = keyed("Row", [("id", int), *((f"x{n}", it[0]) for n, it in enumerate(CASES.values()))])
    rows = [row(n, *(values[n % len(values)] for _, values in CASES.values())) for n in range(8)]
    chain.publish(row, rows, rows[3:])


def hash_keys(chain):
    item = keyed("Item", [("id", str), ("n", Int32)])
    sets = {"ByTwo": HashKey("n", "id"), "ByOrdinal": HashKey(), "ByReference": HashKey("id!")}
    columns = [(name, Annotated[frozenset[item], it, TypeName(name)]) for name, it in sets.items()]
    row = keyed("Row", [("id", int), ("by_key", frozenset[item]), *columns])
    rows = [row(n, *[[item(f"i{i}", i) for i in range(n)]] * 4) for n in (0, 1, 5, 12)]
    chain.publish(row, rows[:3], rows[1:])


def updates(chain):
    """Ordinals that are used again, an empty state, and a rollback."""
    chain.publish(Movie, catalog(0, 6, 0))
    with chain.producer(Movie) as producer:
        for n in range(2):
            with producer.update() as update:
                update.delete(Movie, n)
                update.put_all(catalog(5 + n, 7 + n, n + 1))
            chain.states.append(producer.state)
        producer.publish([], allow_empty=True)
        chain.states.append(producer.state)
        producer.rollback(chain.states[1].version)
        chain.states.append(producer.state)


def shards(chain):
    """Objects, lists, sets and maps, each in several."""
    chain.publish(Movie, catalog(0, 14, 0), catalog(3, 18, 1), target_shard_bytes=16)


def resharding(chain):
    """Fields also grow wider, and narrower again."""
    for count, bits in [(1, 1), (8, 63), (2, 9)]:
        row = keyed("Row", [("id", int), ("n", int), ("text", Inline[str])], shards=count)
        chain.publish(row, [row(n, 2**bits - 1 - n, "x" * (n * bits % 40)) for n in range(6)])


def parts(chain):
    named = {"people": ["Actor", "ListOfActor", "SetOfActor"], "days": ["LocalDate"]}
    chain.publish(Movie, catalog(0, 4, 0), catalog(2, 6, 1), parts=named)


def schema_changes(chain):
    """A field is added, widened, dropped, and comes back as another type."""
    for columns, cells in [
        ([("x", Int32)], [5]),
        ([("x", Int32), ("added", list[int])], [5, [1, 2]]),
        ([("x", int), ("added", list[int])], [2**40, [2]]),
        ([("added", list[int])], [[3]]),
        ([("x", str), ("added", list[int])], ["back", [3]]),
    ]:
        row = keyed("Row", [("id", int), ("name", str), *columns])
        chain.publish(row, [row(n, f"n{n}", *cells) for n in range(len(chain.states), 6)])


SAMPLES = [fields, forms, hash_keys, updates, shards, resharding, parts, schema_changes]


def write(sample, folder):
    """Writes the files that Java reads, and returns the states."""
    sample(chain := Chain())
    folder.mkdir(parents=True, exist_ok=True)
    for entry in chain.store.list(""):
        (folder / entry.name).write_bytes(get(chain.store, entry.name))
    return chain.states


def record(java, sample, folder):
    states = write(sample, store := folder / "store")
    if sample is schema_changes:
        java.trail(store, states + states[-2::-1])
    else:
        java.check(store, states)
    lines = [
        f'"{state.version}": {json.dumps(java.walk(store, [state])[0]["records"])}'
        for state in states
    ]
    (folder / "java.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as classes,
        tempfile.TemporaryDirectory() as fresh,
        closing(Java(os.environ["HOLLOW_JAR"], classes)) as java,
    ):
        for sample in SAMPLES:
            record(java, sample, Path(fresh, sample.__name__))
        shutil.rmtree(WRITTEN, ignore_errors=True)
        shutil.copytree(fresh, WRITTEN)
