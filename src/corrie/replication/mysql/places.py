"""Places in the binlog. A place is one number, which has its file's number above its offset."""

from __future__ import annotations

from typing import Any, NamedTuple

from corrie.replication.mysql.wire import Connection
from corrie.replication.source import Problem, Refusal

NO_BINLOG = Problem(
    "the server writes no binlog",
    "put log_bin and binlog_format = ROW in its configuration, and restart it",
)

_OFFSET_BITS = 40
_RENAMED_STATUS = (8, 2)


class End(NamedTuple):
    """Every transaction that is committed lies before it, and so may some that soon will be."""

    stem: str
    """What the names of the files start with."""
    place: int


def end_of_log(connection: Connection) -> End:
    if not (rows := binlog_status(connection)):
        raise Refusal([NO_BINLOG])
    file, offset, *_ = rows[0]
    return End(file.rpartition(".")[0], place_at(file, offset))


def binlog_status(connection: Connection) -> Any:
    is_renamed = not connection.is_mariadb and connection.version >= _RENAMED_STATUS
    return connection.query("SHOW BINARY LOG STATUS" if is_renamed else "SHOW MASTER STATUS")


def place_at(file: str, offset: int) -> int:
    return int(file.rpartition(".")[2]) << _OFFSET_BITS | offset


def moved_to(place: int, offset: int) -> int:
    """Another place in the same file."""
    return file_number(place) << _OFFSET_BITS | offset


def file_number(place: int) -> int:
    return place >> _OFFSET_BITS


def file_and_offset(stem: str, place: int) -> tuple[str, int]:
    return f"{stem}.{file_number(place):06}", place % (1 << _OFFSET_BITS)


def bytes_between(connection: Connection, start: int, end: int) -> int:
    if file_number(start) == file_number(end):
        return end - start
    file_ends = [place_at(file, size) for file, size, *_ in connection.query("SHOW BINARY LOGS")]
    return sum(max(0, min(it, end) - max(moved_to(it, 0), start)) for it in file_ends)
