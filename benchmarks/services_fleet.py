"""A hundred consumers follow one producer through S3, with every request counted on the wire."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection
from random import Random

import corrie
from benchmarks import report
from benchmarks.catalog import Movie
from benchmarks.measuring import SPAWN
from benchmarks.producing import UPDATE_RECORDS, put_all, rerated
from tests.services.servers import Minio
from tests.store.relay import Relay

PROCESSES, CONSUMERS_EACH = 4, 25
CONSUMERS = PROCESSES * CONSUMERS_EACH
VERSIONS = 10
IDLE_SECONDS = 10

_PATIENCE_SECONDS = 120


def run(server: Minio, movies: list[Movie]) -> str:
    ids, random, rows = [movie.id for movie in movies], Random(3), []
    changed: set[int] = set()

    def update() -> None:
        some = random.sample(ids, min(UPDATE_RECORDS, len(ids)))
        put_all(producer, rerated(producer.state[Movie], some))
        changed.update(some)

    def converge() -> None:
        """Every consumer must reach the version by itself, and hold what the producer does."""
        keys = sorted(changed)
        for pipe in pipes:
            pipe.send((producer.version, keys))
        expected = [_digest(producer.state, keys)] * CONSUMERS_EACH
        assert all(pipe.recv() == expected for pipe in pipes)

    @contextmanager
    def counting(relay: Relay, what: str, times: float) -> Iterator[None]:
        requests, size_bytes = len(relay.requests()), relay.received_bytes
        yield
        kinds = Counter(_kind(*request) for request in relay.requests()[requests:])
        each = ", ".join(f"{count / times:.3g} {kind}" for kind, count in sorted(kinds.items()))
        rows.append([what, each, f"{(relay.received_bytes - size_bytes) / times:,.0f}"])

    with Relay(server.port) as writing, Relay(server.port) as reading, ExitStack() as stack:
        url = server.url("movies", port=writing.port)
        producer = stack.enter_context(corrie.Producer(url, Movie))
        producer.publish(movies)
        with counting(reading, "a consumer starts", CONSUMERS):
            url = server.url("movies", port=reading.port)
            pipes = [stack.enter_context(_host(url)) for _ in range(PROCESSES)]
            converge()
        with (
            counting(reading, "a consumer, each idle second", CONSUMERS * IDLE_SECONDS),
            counting(writing, "the producer, each idle second", IDLE_SECONDS),
        ):
            time.sleep(IDLE_SECONDS)
        with (
            counting(reading, "a consumer, for each version", CONSUMERS * VERSIONS),
            counting(writing, "the producer, for each version", VERSIONS),
        ):
            for _ in range(VERSIONS):
                update()
                converge()
        with counting(reading, f"a consumer, for a burst of {VERSIONS} versions", CONSUMERS):
            for _ in range(VERSIONS):
                update()
            converge()
    intro = (
        f"{CONSUMERS} consumers in {PROCESSES} processes followed {2 * VERSIONS} updates of "
        f"{UPDATE_RECORDS:,} movies through MinIO, polling once a second, and all converged. "
        "Polls, heartbeats and lease renewals go by time, so they are in every row."
    )
    return f"{intro}\n\n{report.table(['who', 'requests', 'bytes received'], rows)}"


@contextmanager
def _host(url: str) -> Iterator[Connection]:
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=_follow, args=(url, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.terminate()
        process.join()


def _follow(url: str, pipe: Connection) -> None:
    consumers = [corrie.Consumer(url) for _ in range(CONSUMERS_EACH)]
    while True:
        version, keys = pipe.recv()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while any(it.version != version for it in consumers) and time.monotonic() < deadline:
            time.sleep(0.02)
        pipe.send([_digest(consumer.state, keys) for consumer in consumers])


def _digest(state: corrie.State, keys: list[int]) -> tuple[int, int, int]:
    movies = state[Movie]
    return state.version, len(movies), hash(tuple(it.rating for it in movies.get_many(keys)))


def _kind(method: str, path: str) -> str:
    if "list-type" in path:
        return "LIST"
    name = path.partition("?")[0].rpartition("/")[2]
    if "/corrie/" in path or method != "GET":
        return method
    return f"GET {re.split('[-.]', name)[0].replace('announced', 'announcement')}"
