"""Across processes, on the real servers that the tests start: push latency, and a fleet on S3."""

from __future__ import annotations

import os
import statistics
import time
from multiprocessing.connection import Connection

import corrie
from benchmarks import catalog, report, services_fleet
from benchmarks.catalog import Movie
from benchmarks.measuring import SPAWN
from benchmarks.producing import put_all, rerated
from tests.services import servers

MAX_MOVIES = 100_000
"""A hundred consumers each hold a copy."""
UPDATES = 1_000
TARGET_P99_SECONDS = 0.020

_PAUSE_SECONDS = 0.005
_PATIENCE_SECONDS = 120


def run(count: int) -> str:
    servers.isolate(os.environ)
    movies = catalog.movies(min(count, MAX_MOVIES))
    rows = []
    for kind, name in ((servers.Redis, "Redis"), (servers.Postgres, "PostgreSQL")):
        with kind() as server:
            after_return, after_start = _latencies(server.url("movies"), movies)
        target = TARGET_P99_SECONDS if kind is servers.Redis else None
        rows.append(_row(name, "`update` returning", after_return, target))
        rows.append(_row(name, "`update` starting", after_start, None))
    header = [
        "store and push",
        "to visible elsewhere, from",
        "median",
        "mean",
        "p99",
        "worst",
        "p99 target",
    ]
    with servers.Minio() as server:
        fleet = services_fleet.run(server, movies)
    intro = f"{UPDATES:,} updates of one movie in {len(movies):,}, on loopback."
    return "\n\n".join([intro, report.table(header, rows), fleet])


def _latencies(url: str, movies: list[Movie]) -> tuple[list[float], list[float]]:
    """`monotonic` is one clock for all the processes of a host."""
    ours, theirs = SPAWN.Pipe()
    after_return, after_start = [], []
    with corrie.Producer(url, Movie) as producer:
        producer.publish(movies)
        assert producer.state is not None
        watcher = SPAWN.Process(target=_watch, args=(url, theirs), daemon=True)
        watcher.start()
        _receive(ours)
        for number in range(UPDATES):
            [movie] = rerated(producer.state[Movie], [movies[number % len(movies)].id])
            time.sleep(_PAUSE_SECONDS)
            start = time.monotonic()
            put_all(producer, [movie])
            returned = time.monotonic()
            seen, values = _receive(ours)
            assert values == {movie.id: movie.rating}
            # The push goes out before `update` returns, so the value may be there first.
            after_return.append(max(0.0, seen - returned))
            after_start.append(seen - start)
        ours.send("stop")
        watcher.join()
    return after_return, after_start


def _watch(url: str, pipe: Connection) -> None:
    """It polls once an hour, and `wait_for` would ask the store, so only a push can move it."""
    with corrie.Consumer(url, poll=3600) as consumer:
        live = consumer.table(Movie)

        def read(old: corrie.State, new: corrie.State) -> None:
            values = {key: live[key].rating for key in new.diff(old)[Movie].modified}
            pipe.send((time.monotonic(), values))

        consumer.subscribe(read)
        pipe.send("ready")
        pipe.recv()


def _receive(pipe: Connection):
    if not pipe.poll(_PATIENCE_SECONDS):
        raise TimeoutError("the consumer has gone silent")
    return pipe.recv()


def _row(store: str, since: str, seconds: list[float], target: float | None) -> list[str]:
    p99 = statistics.quantiles(seconds, n=100)[-1]
    usual = statistics.median(seconds), statistics.fmean(seconds)
    figures = map(report.duration, (*usual, p99, max(seconds)))
    goal = "" if target is None else report.duration(target) + " (missed)" * (p99 > target)
    return [store, since, *figures, goal]
