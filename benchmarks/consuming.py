"""corrie's consumer: loading, following, memory, and sharing one copy between processes."""

from __future__ import annotations

import statistics
import sys
import threading
import time
from multiprocessing.synchronize import Barrier
from typing import Any

import corrie
import corrie.consumer.loaders.shared.loader  # Imports are part of no figure here.
from benchmarks.catalog import Movie
from benchmarks.measuring import (
    LONG_ROUNDS,
    ROUNDS,
    SPAWN,
    Figures,
    pss_bytes,
    rss_bytes,
    seconds,
    summary,
)
from benchmarks.movie_files import MovieFiles

WORKERS = 16


def load(files: MovieFiles) -> Figures:
    loads, builds = [], []
    for _ in range(ROUNDS):
        consumers: list[corrie.Consumer] = []
        loads.append(seconds(lambda found=consumers: found.append(_ready(files, follow=False))))
        with consumers.pop() as consumer:
            assert len(consumer.state[Movie]) == files.count
            if len(builds) < LONG_ROUNDS:
                builds.append(_index_build(consumer.state[Movie]))
    return summary("load", loads) | summary("index_build", builds)


def _index_build(movies: corrie.Table[Movie]) -> float:
    elapsed = seconds(lambda: movies.by("cast.name"))
    first = movies.records()[0]
    assert first in movies.by("cast.name")[first.cast[0].name]
    return elapsed


def memory(files: MovieFiles) -> Figures:
    before = rss_bytes()
    with _ready(files) as consumer:
        read_everything(consumer.state[Movie])
        return {"memory": rss_bytes() - before}


def apply_deltas(files: MovieFiles) -> Figures:
    """With no pause between them, so the background merges run beside the refreshes."""
    first, *later = sorted(entry.version for entry in corrie.log(files.store))
    with _ready(files, follow=False, version=first) as consumer:

        def step(version: int) -> bool:
            consumer.refresh(to=version)
            return 0 in consumer.state[Movie]

        times = [seconds(lambda version=version: step(version)) for version in later]
        assert consumer.state.version == later[-1]
    return summary("apply", times) | {"apply_worst": max(times)}


def gil_waits(files: MovieFiles) -> Figures:
    """How long a thread that wakes every millisecond waits while another refreshes."""
    versions = sorted(entry.version for entry in corrie.log(files.store))
    waits: list[float] = []
    sys.setswitchinterval(0.0002)  # So that what remains is the time in C, which cannot be cut off.

    def refresh() -> None:
        with _ready(files, version=versions[0], threads=1, indexes={Movie: ["year"]}) as consumer:
            for version in versions[1:]:
                consumer.refresh(to=version)

    refresh()  # Imports are not part of a refresh.
    refresher = threading.Thread(target=refresh)
    refresher.start()
    while refresher.is_alive():
        waits.append(seconds(lambda: time.sleep(0.001)) - 0.001)
    return {"gil_wait_p99": statistics.quantiles(waits, n=100)[-1], "gil_wait_worst": max(waits)}


def shared(files: MovieFiles) -> Figures:
    """The growth of all workers together, the one that fetches included."""
    barrier = SPAWN.Barrier(WORKERS + 1, timeout=3600)
    workers = [SPAWN.Process(target=_work, args=(files, barrier)) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    barrier.wait()
    before = sum(pss_bytes(worker.pid) for worker in workers)
    barrier.wait()
    barrier.wait()
    growth = sum(pss_bytes(worker.pid) for worker in workers) - before
    with SPAWN.Pool(1, maxtasksperchild=1) as pool:
        attaches = [pool.apply(_attach, (files,)) for _ in range(ROUNDS)]
    barrier.wait()
    for worker in workers:
        worker.join()
    return {"shared_memory": growth} | summary("attach", attaches)


def _work(files: MovieFiles, barrier: Barrier) -> None:
    barrier.wait()
    barrier.wait()
    with _ready(files, shared=True, cache_dir=files.folder / "cache") as consumer:
        read_everything(consumer.state[Movie])
        barrier.wait()
        barrier.wait()


def _attach(files: MovieFiles) -> float:
    return seconds(lambda: _ready(files, shared=True, cache_dir=files.folder / "cache"))


def _ready(files: MovieFiles, **settings: Any) -> corrie.Consumer:
    """A consumer that has answered a lookup, and so has its key index."""
    consumer = corrie.Consumer(files.store, **settings)
    assert 0 not in consumer.state[Movie]
    return consumer


def read_everything(movies: Any) -> None:
    for key in movies:
        movie = movies[key]
        assert movie.id == key and movie.title and movie.year and movie.rating
        assert movie.country and movie.studio and all(movie.genres)
        assert all(actor.id and actor.name for actor in movie.cast)
