"""The history of one record across versions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.engine.tables.field_changes import FieldChange, field_changes
from corrie.errors import NotFoundError
from corrie.schema.shapes import Struct
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.errors import VersionError
from corrie.store.format.tags import COUNTER_TAG
from corrie.store.protocols import BlobStore
from corrie.store.read.loading import load_version
from corrie.store.read.versions import VersionInfo, log
from corrie.tools.comparing import table_of


@dataclass(frozen=True)
class Revision:
    version: int
    time: datetime | None
    kind: str
    """`added`, `modified` or `removed`; `present` in the oldest version that was looked at."""
    record: Any
    """As of this version, and None if it was removed. Like any record, it holds its state."""
    fields: list[FieldChange]


class _Seen(NamedTuple):
    info: VersionInfo
    record: Any = None
    shape: Struct | None = None


def history(
    store: StoreLike, type: type | str, key: object, *, limit: int | None = None
) -> Iterator[Revision]:
    """Each version that changed the record, newest first, among the newest `limit` versions."""
    versions = log(store, limit=limit)
    with open_store(store) as opened:
        yield from revisions(opened, None, versions, type, key)


def revisions(
    store: BlobStore,
    held: State | None,
    versions: Iterable[VersionInfo],
    model: type | str,
    key: object,
) -> Iterator[Revision]:
    """Walks back by reverse deltas, so it costs what changed. `held` saves the first load."""
    later = None
    missing: NotFoundError | None = None
    has_type = is_first_version = False
    for info in versions:
        try:
            held = merge_all(load_version(store, held, info.version))
        except VersionError:
            break  # Retention has removed this version since it was listed.
        try:
            table = held[model] if later is None else table_of(held, model)
            seen, has_type = _Seen(info, table.get(key), table.reader.shape), True
        except NotFoundError as error:
            seen, missing = _Seen(info), missing or error
        if later is not None and (revision := _revision(seen, later)):
            yield revision
        later = seen
        is_first_version = held.tags.get(COUNTER_TAG) == "1"
    if missing and not has_type:
        raise missing
    if later is not None and later.record is not None:
        info, record, _ = later
        yield Revision(
            info.version, info.time, "added" if is_first_version else "present", record, []
        )


def _revision(earlier: _Seen, later: _Seen) -> Revision | None:
    before, after, info = earlier.record, later.record, later.info
    if before is None or after is None:
        kind = "added" if before is None else "removed"
        return None if before is after else Revision(info.version, info.time, kind, after, [])
    fields = field_changes(before, after, (earlier.shape, later.shape))
    return Revision(info.version, info.time, "modified", after, fields) if fields else None
