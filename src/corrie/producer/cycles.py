"""Who may run a cycle, and what a `with producer.cycle()` or `producer.update()` block is given.

Each record is encoded as it arrives, so the caller may reuse or drop it at once.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from corrie.engine.queries.query import Query
from corrie.engine.state import State
from corrie.errors import DataError, UsageError
from corrie.producer.cycle_builder import CycleBuilder
from corrie.producer.inputs import Input
from corrie.producer.settings import TypeLike, name_of
from corrie.runtime.process import Process
from corrie.schema.arrow.rows import is_arrow
from corrie.store.format.position import Checkpoint


class CycleLock:
    """One thread at a time uses a producer, in the process that made it, until it is closed."""

    def __init__(self) -> None:
        self.process = Process()
        self.closed = False
        self._lock = threading.RLock()
        self._taken = False

    @contextmanager
    def take(self, *, even_if_closed: bool = False) -> Iterator[None]:
        """Waits for other threads. This thread waiting for itself would never end."""
        _require_owner(self.process)
        with self._lock:
            if self._taken:
                raise UsageError(
                    "a cycle of this producer is already under way in this thread; "
                    "let its block end first"
                )
            if self.closed and not even_if_closed:
                raise UsageError("the producer is closed; open a new one")
            try:
                self._taken = True
                yield
            finally:
                self._taken = False


class InputGuard:
    """Lets several threads add to one cycle, and fails the cycle after any error in its input.

    That holds even if the caller catches the error: some of the input is missing, and publishing
    the rest would pass for success.
    """

    def __init__(self, builder: CycleBuilder) -> None:
        self._builder: CycleBuilder | None = builder
        self._process = Process()
        self._lock = threading.RLock()
        self._is_busy = False
        self._error: BaseException | None = None

    def run(self, step: Callable[..., object], *arguments: object) -> None:
        """Calls `step(builder, *arguments)`."""
        _require_owner(self._process)
        with self._lock:
            if self._builder is None:
                raise UsageError("this block has ended; start another cycle or update")
            self._require_no_error()
            try:
                if self._is_busy:
                    raise UsageError("the input of a call cannot itself add to the block")
                self._is_busy = True
                step(self._builder, *arguments)
                self._is_busy = False
            except BaseException as error:
                self._error = error
                raise

    def __enter__(self) -> InputGuard:
        return self

    def __exit__(self, error_type: object, *exc_info: object) -> None:
        # In a forked child, the lock may be held by a thread that no longer exists.
        if self._process.is_current:
            with self._lock:
                self._builder = None
        if error_type is None:
            _require_owner(self._process)
            self._require_no_error()

    def _require_no_error(self) -> None:
        if self._error is not None:
            cause = str(self._error) or type(self._error).__name__
            raise DataError(
                f"nothing was published, because of an earlier error in this block: {cause}"
            ) from self._error


class CycleHandle:
    prior: State | None
    """The state before this cycle; `None` in the first."""
    version: int | None
    """After the block, the version that holds its data, whether or not that is a new one."""
    checkpoint: Checkpoint | None = None
    """Internal. If it is set in the block, it is committed, even if nothing else has changed."""

    def __init__(self, guard: InputGuard, prior: State | None) -> None:
        self.prior = prior
        self.version = None
        self._run = guard.run


class Cycle(CycleHandle):
    """Takes all the records of every root type. Those that are not added again are removed."""

    def add(self, record: object, *, type: TypeLike | None = None) -> None:
        self._run(CycleBuilder.add_one, record, type)

    def add_all(
        self,
        records: Iterable[object] | Any,
        *,
        type: TypeLike | None = None,
        key: str | Sequence[str] | None = None,
        alter: bool = False,
    ) -> None:
        """Takes objects, dicts or Arrow, with the arguments of `Producer.publish`."""
        self._run(CycleBuilder.add, Input(records, type, key, alter))


class Update(CycleHandle):
    """Takes only what changed. Steps take effect in order."""

    def put(self, record: object, *, type: TypeLike | None = None) -> None:
        """Adds the record, or replaces the one with its key, also inside other records."""
        self._run(CycleBuilder.add_one, record, type)

    def put_all(
        self,
        records: Iterable[object] | Any,
        *,
        type: TypeLike | None = None,
        key: str | Sequence[str] | None = None,
        alter: bool = False,
    ) -> None:
        """Takes objects, dicts or Arrow, with the arguments of `Producer.publish`."""
        self._run(CycleBuilder.add, Input(records, type, key, alter))

    def put_if_absent(self, record: object, *, type: TypeLike | None = None) -> None:
        self._run(CycleBuilder.add_one, record, type, True)

    def patch(self, type: TypeLike, key: object, /, **fields: object) -> None:
        """Changes these fields of the record with this key, and leaves the others as they are."""
        self._run(CycleBuilder.patch, type, key, fields)

    def patch_all(
        self,
        rows: Iterable[Mapping[str, Any]] | Any,
        *,
        type: TypeLike | None = None,
        skip_missing: bool = False,
    ) -> None:
        """Takes dicts or Arrow, with the key's columns and those to change."""
        self._run(CycleBuilder.patch_all, rows, type, skip_missing)

    def delete(self, type: TypeLike, key: object) -> None:
        """Removes the record with this key, if there is one."""
        self._run(CycleBuilder.delete, type, (key,))

    def delete_all(self, type: TypeLike | Query[Any], keys: Iterable[object] | None = None) -> None:
        """Takes a type and keys, or a query, which is asked of this update's own data."""
        self._run(_delete_all, type, keys)

    def replace_all(self, rows: Any, *, type: str, key: str | Sequence[str] | None) -> None:
        """Internal. The root type gets just these Arrow rows, and their columns as its fields.

        That overrules what was put and deleted in it so far, and nothing more can be. To replace
        several large types, first replace each with no rows. Then none is kept waiting in memory,
        or copied again when the next brings other schemas.
        """
        self._run(CycleBuilder.replace_all, type, rows, key)

    def drop(self, name: str) -> None:
        """Internal. Removes the root type, if there is one."""
        self._run(CycleBuilder.drop, name)


def _delete_all(builder: CycleBuilder, type: TypeLike | Query[Any], keys: object) -> None:
    if isinstance(type, Query):
        if keys is not None:
            raise UsageError("delete_all takes a type and keys, or a query by itself")
        builder.delete_found(type)
    elif keys is None:
        raise UsageError("delete_all takes a type and keys, or a query such as table.where(...)")
    elif not isinstance(keys, Query):
        builder.delete(type, _plain_keys(keys))
    elif (name := keys.selection.matches.root.name) == name_of(type):
        builder.delete_found(keys)
    else:
        raise UsageError(f"a query of {name} cannot say what to delete from {name_of(type)}")


def _plain_keys(keys: Any) -> Iterable[object]:
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise UsageError(f"delete_all takes an iterable of keys; use delete for {keys!r:.60}")
    if is_arrow(keys) and not isinstance(keys, Mapping):
        if hasattr(keys, "columns"):
            # Iterating over a frame gives its columns or their names, which would pass for keys.
            raise UsageError("delete_all takes keys, not a table; pass its key column, or tuples")
        if hasattr(keys, "to_pylist"):
            return list(keys.to_pylist())
    return keys


def _require_owner(process: Process) -> None:
    if not process.is_current:
        raise UsageError(
            f"this producer belongs to process {process.pid}, and cannot be used after a fork; "
            "publish from that process, or close it there and open a new one here"
        )
