"""corrie's producer: the first publish and small updates, with every default left on."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import corrie
from benchmarks.catalog import Movie
from benchmarks.measuring import LONG_ROUNDS, Figures, seconds, summary, watch_peak
from benchmarks.movie_files import MovieFiles

UPDATE_RECORDS = 1_000
UPDATES = 200
"""Enough for the layers to be folded into the base of a million movies, at least once."""


def publish_objects(files: MovieFiles) -> Figures:
    store = files.folder / "store-of-objects"
    return _first_publish("publish_objects", store, files.objects(), files.count)


def publish_arrow(files: MovieFiles) -> Figures:
    """Leaves the store that the other probes read."""
    return _first_publish("publish_arrow", files.store, files.arrow(), files.count)


def update(files: MovieFiles) -> Figures:
    random, times = Random(2), []
    with corrie.Producer(files.store, Movie) as producer:
        assert producer.state is not None
        ids = list(producer.state[Movie])
        for _ in range(UPDATES):
            changed = rerated(producer.state[Movie], random.sample(ids, UPDATE_RECORDS))
            times.append(seconds(lambda changed=changed: put_all(producer, changed)))
            assert producer.state[Movie][changed[0].id] == changed[0]
    return summary("update", times) | {"update_worst": max(times)}


def rerated(table: Any, ids: list[int]) -> list[Movie]:
    movies = map(corrie.to_object, table.get_many(ids))
    return [replace(movie, rating=movie.rating + 0.1) for movie in movies]


def put_all(producer: corrie.Producer, movies: list[Movie]) -> None:
    with producer.update() as change:
        change.put_all(movies)


def _first_publish(name: str, store: Path, movies: Any, count: int) -> Figures:
    def once() -> float:
        shutil.rmtree(store, ignore_errors=True)
        with corrie.Producer(store, Movie) as producer:
            elapsed = seconds(lambda: producer.publish(movies))
            assert producer.state is not None and len(producer.state[Movie]) == count
        return elapsed

    peak = watch_peak()
    times = [once()]
    peak_bytes = peak()
    times += [once() for _ in range(LONG_ROUNDS - 1)]
    return summary(name, times) | {f"{name}_peak": peak_bytes}
