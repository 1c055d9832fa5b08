"""The same lookup in LMDB, SQLite and Redis, each in its fastest form. Seconds are for one key."""

from __future__ import annotations

import shutil
import socket
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import lmdb
import msgspec
import redis

from benchmarks.catalog import Movie
from benchmarks.measuring import Figures, medians
from benchmarks.movie_files import MovieFiles, random_keys

Rating = Callable[[int], float]


class Rated(msgspec.Struct):
    """Decoding skips every other field."""

    rating: float


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Rated).decode


def lookups(files: MovieFiles) -> Figures:
    movies = files.objects()
    by_id = {movie.id: movie.rating for movie in movies}
    stores = {"lmdb": (_lmdb, 200_000), "sqlite": (_sqlite, 200_000)}
    if shutil.which("redis-server"):
        stores["redis"] = _redis, 20_000
    figures = {}
    for name, (opened, count) in stores.items():
        keys = random_keys(list(by_id), count)
        with opened(files.folder, movies) as rating:
            assert sum(map(rating, keys)) == sum(by_id[key] for key in keys)
            times = medians({f"{name}_lookup": lambda k=keys, r=rating: sum(map(r, k))})
        figures |= {figure: time / count for figure, time in times.items()}
    return figures


@contextmanager
def _lmdb(folder: Path, movies: list[Movie]) -> Iterator[Rating]:
    with lmdb.open(str(folder / "lmdb"), map_size=1 << 36, sync=False) as environment:
        with environment.begin(write=True) as writing:
            for movie in sorted(movies, key=lambda movie: movie.id):
                writing.put(movie.id.to_bytes(8), _encode(movie), append=True)
        with environment.begin(buffers=True) as reading:
            get = reading.get
            yield lambda key: _decode(get(key.to_bytes(8))).rating


@contextmanager
def _sqlite(folder: Path, movies: list[Movie]) -> Iterator[Rating]:
    with closing(sqlite3.connect(folder / "movies.sqlite")) as database:
        database.execute(f"PRAGMA mmap_size = {1 << 36}")
        database.execute("CREATE TABLE movie (id INTEGER PRIMARY KEY, rating REAL, rest BLOB)")
        with database:
            rows = sorted((movie.id, movie.rating, _encode(movie)) for movie in movies)
            database.executemany("INSERT INTO movie VALUES (?, ?, ?)", rows)
        execute = database.execute("BEGIN").execute
        yield lambda key: execute("SELECT rating FROM movie WHERE id = ?", (key,)).fetchone()[0]


@contextmanager
def _redis(folder: Path, movies: list[Movie]) -> Iterator[Rating]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with ExitStack() as stack:
        server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        stack.enter_context(server)
        stack.callback(server.kill)
        time.sleep(1)
        client = stack.enter_context(redis.Redis("127.0.0.1", port, single_connection_client=True))
        for start in range(0, len(movies), 5_000):
            client.mset({movie.id: _encode(movie) for movie in movies[start : start + 5_000]})
        yield lambda key: _decode(client.get(key)).rating
