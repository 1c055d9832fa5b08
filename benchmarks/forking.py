"""The thriftiest dict: its repeats are shared, and it is loaded and frozen before workers fork."""

from __future__ import annotations

import multiprocessing
import os

from benchmarks.consuming import WORKERS, read_everything
from benchmarks.measuring import Figures, pss_bytes, rss_bytes
from benchmarks.movie_files import MovieFiles

FORK = multiprocessing.get_context("fork")


def lean_dict(files: MovieFiles) -> Figures:
    """Reading an object writes its reference count, so each worker copies the pages it reads."""
    bare = _forked_bytes({})
    before = rss_bytes()
    movies = {movie.id: movie for movie in files.lean_objects()}
    growth = rss_bytes() - before
    assert len(movies) == files.count
    return {"lean_memory": growth, "lean_forked_memory": _forked_bytes(movies) - bare}


def _forked_bytes(movies: object) -> int:
    """Of this process and its workers, once each worker has read every movie."""
    barrier = FORK.Barrier(WORKERS + 1, timeout=3600)

    def work() -> None:
        read_everything(movies)
        barrier.wait()
        barrier.wait()

    workers = [FORK.Process(target=work) for _ in range(WORKERS)]
    for worker in workers:
        worker.start()
    barrier.wait()
    total = pss_bytes(os.getpid()) + sum(pss_bytes(worker.pid) for worker in workers)
    barrier.wait()
    for worker in workers:
        worker.join()
    return total
