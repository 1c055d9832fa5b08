"""Lookups by random key: corrie and a dict in one process, in turns. Seconds are for one key."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np

import corrie
from benchmarks.catalog import Movie
from benchmarks.measuring import Figures, medians, rss_bytes
from benchmarks.movie_files import LOOKUPS, MovieFiles, random_keys
from benchmarks.producing import put_all, rerated

SMALL_TABLE_ROWS = 1_000
SMALL_DELTAS = 10_000
SMALL_DELTA_RECORDS = 10


def in_a_large_table(files: MovieFiles) -> Figures:
    before = rss_bytes()
    plain = {movie.id: movie for movie in files.objects()}
    dict_bytes = rss_bytes() - before
    lean = {movie.id: movie for movie in files.lean_objects()}
    return _beside_dicts(files.store, {"dict": plain, "lean": lean}) | {"dict_memory": dict_bytes}


def in_a_small_table(files: MovieFiles) -> Figures:
    """It fits in the processor's cache, so only instructions count. It leaves its store."""
    movies = list(islice(files.lean_objects(), SMALL_TABLE_ROWS))
    with corrie.Producer(files.small_store, Movie) as producer:
        producer.publish(movies)
    figures = _beside_dicts(files.small_store, {"dict": {movie.id: movie for movie in movies}})
    return {f"small_{name}": figure for name, figure in figures.items()}


def _beside_dicts(store: Path, dicts: dict[str, dict[int, Movie]]) -> Figures:
    keys = random_keys(list(dicts["dict"]))
    key_array = np.array(keys)
    with corrie.Consumer(store) as consumer:
        table = consumer.state[Movie]
        tables = {"": table, "live_": consumer.table(Movie)}
        tables |= {f"{name}_": movies for name, movies in dicts.items()}
        rivals = {"take": partial(table.take, key_array, ["rating"])}
        assert sum(rivals["take"]()["rating"].to_pylist()) == ratings(dicts["dict"], keys)
        for work, read in {"lookup": ratings, "nested_lookup": lead_names}.items():
            readers = {name + work: partial(read, movies, keys) for name, movies in tables.items()}
            assert len({reader() for reader in readers.values()}) == 1, "the rivals disagree"
            rivals |= readers
        return {name: time / LOOKUPS for name, time in medians(rivals).items()}


def after_small_deltas(files: MovieFiles) -> Figures:
    store, random = files.folder / "store-of-small-deltas", Random(4)
    shutil.copytree(files.store, store)
    with corrie.Producer(store, Movie) as producer, corrie.Consumer(store, follow=False) as worn:
        ids = list(worn.state[Movie])
        fresh = worn.state[Movie]
        for _ in range(SMALL_DELTAS):
            put_all(producer, rerated(worn.state[Movie], random.sample(ids, SMALL_DELTA_RECORDS)))
            worn.refresh()
        keys, table = random_keys(ids), worn.state[Movie]
        assert producer.state is not None
        assert ratings(table, keys) == ratings(producer.state[Movie], keys) > ratings(fresh, keys)
        times = medians(
            {
                "fresh_lookup": lambda: ratings(fresh, keys),
                "worn_lookup": lambda: ratings(table, keys),
            }
        )
    return {name: time / LOOKUPS for name, time in times.items()}


def ratings(movies: Mapping[int, Movie], keys: list[int]) -> float:
    total = 0.0
    for key in keys:
        total += movies[key].rating
    return total


def lead_names(movies: Mapping[int, Movie], keys: list[int]) -> int:
    total = 0
    for key in keys:
        total += len(movies[key].cast[0].name)
    return total
