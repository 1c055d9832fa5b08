"""Lookups by random key: corrie and a dict in one process, in turns. Seconds are for one key."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from random import Random

import numpy as np

import corrie
from benchmarks.catalog import Movie
from benchmarks.measuring import Figures, medians, rss_bytes
from benchmarks.movie_files import LOOKUPS, MovieFiles, random_keys
from benchmarks.producing import put_all, rerated

SMALL_DELTAS = 10_000
SMALL_DELTA_RECORDS = 10


def beside_a_dict(files: MovieFiles) -> Figures:
    before = rss_bytes()
    by_id = {movie.id: movie for movie in files.objects()}
    dict_bytes = rss_bytes() - before
    keys = random_keys(list(by_id))
    key_array = np.array(keys)
    with corrie.Consumer(files.store) as consumer:
        table, live = consumer.state[Movie], consumer.table(Movie)
        assert ratings(table, keys) == ratings(live, keys) == ratings(by_id, keys)
        assert lead_names(table, keys) == lead_names(by_id, keys)
        assert sum(table.take(key_array, ["rating"])["rating"].to_pylist()) == ratings(by_id, keys)
        times = medians(
            {
                "dict_lookup": lambda: ratings(by_id, keys),
                "lookup": lambda: ratings(table, keys),
                "live_lookup": lambda: ratings(live, keys),
                "dict_nested_lookup": lambda: lead_names(by_id, keys),
                "nested_lookup": lambda: lead_names(table, keys),
                "take": lambda: table.take(key_array, ["rating"]),
            }
        )
    return {name: time / LOOKUPS for name, time in times.items()} | {"dict_memory": dict_bytes}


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
