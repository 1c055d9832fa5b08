"""What the engine may use for the work that this thread asks of it: cores, and disk for memory."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

from corrie.engine.base import spill
from corrie.errors import UsageError

T = TypeVar("T")

PARALLEL_ROWS = 50_000
"""Less work than this is done before another thread would have started."""

_MOST_THREADS = 8


@dataclass(frozen=True)
class Resources:
    threads: int | None = None
    """None for one on each core that the process may use, up to eight."""
    spill_folder: str | None = None
    """Large buffers are backed by nameless files there, so that the kernel can page them out."""
    allowance_bytes: int = 0
    """What the process's buffers may take of private memory before more are spilled."""
    scattered_allowance_bytes: int = 0
    """The same before a hash table is, which is far slower in a file."""

    def __post_init__(self) -> None:
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise UsageError(f"threads= takes a count from 1 up, not {self.threads!r}")

    @property
    def thread_count(self) -> int:
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count()
        return self.threads or min(cores or 1, _MOST_THREADS)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        self._set_spilling()
        try:
            yield
        finally:
            _current.reset(token)
            current()._set_spilling()

    def _set_spilling(self) -> None:
        spill.spill_to(self.spill_folder, self.allowance_bytes, self.scattered_allowance_bytes)


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)
_DEFAULT = Resources()


def current() -> Resources:
    return _current.get() or _DEFAULT


def spilling_to(folder: os.PathLike[str]) -> AbstractContextManager[None]:
    return Resources(current().threads, os.fspath(folder)).in_use()


def thread_count(rows: int) -> int:
    """How many threads are worth using on this many rows."""
    return 1 if rows < PARALLEL_ROWS else current().thread_count


def ranges(rows: int) -> list[tuple[int, int]]:
    """Equal shares of the rows, one for each thread."""
    count = thread_count(rows)
    return [(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def run_all(tasks: Iterable[Callable[[], T]], rows: int) -> list[T]:
    """The results in order. The tasks, which cover `rows` between them, should release the GIL."""
    waiting = list(enumerate(tasks))[::-1]
    helper_count = min(thread_count(rows), len(waiting)) - 1
    if helper_count < 1:
        return [task() for _, task in reversed(waiting)]
    results: dict[int, T] = {}
    errors: dict[int, BaseException] = {}
    alone = replace(current(), threads=1)

    def work() -> None:
        with alone.in_use():
            while not errors:
                try:
                    number, task = waiting.pop()
                except IndexError:
                    return
                try:
                    results[number] = task()
                except BaseException as error:
                    errors[number] = error

    helpers = [threading.Thread(target=work, name="corrie-worker") for _ in range(helper_count)]
    for helper in helpers:
        helper.start()
    try:
        work()
    finally:
        for helper in helpers:
            helper.join()
    if errors:
        raise errors.pop(min(errors))
    return [results[number] for number in range(len(results))]
