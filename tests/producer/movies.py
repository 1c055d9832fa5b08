"""The dataset of the producer's and the store's tests, and ways to look at a store from outside."""

from dataclasses import dataclass, field
from pathlib import Path

import corrie


@corrie.record(key="id")
@dataclass(frozen=True)
class Actor:
    id: int
    name: str


@corrie.record(key="id")
@dataclass
class Movie:
    id: int
    title: str
    cast: list[Actor] = field(default_factory=list)


def movies(count, edition=""):
    return [Movie(n, f"Movie {n}{edition}", [Actor(n % 5, f"Actor {n % 5}")]) for n in range(count)]


def put(producer, *records):
    with producer.update() as update:
        update.put_all(records)
    return update.version


def titles(state):
    return {key: movie.title for key, movie in state["Movie"].items()}


def rows(state, type_name):
    return {key: corrie.to_dict(record) for key, record in state[type_name].items()}


def fresh(store, version=None):
    """The state that a new consumer gets."""
    with corrie.Consumer(store, follow=False, version=version, timeout=0) as consumer:
        return consumer.state


def files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


def versions_with(kind, directory):
    return sorted(int(path.name.split("-")[-1]) for path in Path(directory).glob(f"{kind}-*"))
