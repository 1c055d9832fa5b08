"""Through libpq: a query's rows as COPY data or as text, and a slot's changes.

psycopg has no API for the changes, and its own for COPY costs too much for each row. This is
the only file that goes below that API.
"""

from __future__ import annotations

import select
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from psycopg import Error, OperationalError, RawCursor, errors, pq

from corrie.replication.bad_reads import UndecodableLog
from corrie.replication.postgres.connections import server_message
from corrie.runtime import env

TICK_SECONDS = 0.1
POSTGRES_EPOCH = 946_684_800

_DECODING_ERRORS = ("22", "42", "55000", "58P01", "XX")
"""SQLSTATEs: a value that cannot be sent, a missing object or file, and the server's own faults."""
_STATUS_SECONDS = 1.0
_TIMEOUT = "SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'"
_STATUS = struct.Struct("!cQQQq?")


def copied(connection: Any, statement: str, chunk_bytes: int) -> Iterator[bytearray]:
    """The output of a `COPY TO STDOUT`, in chunks of whole rows."""
    pgconn = _start(connection, statement)
    next_row, chunk = pgconn.get_copy_data, bytearray()
    while True:
        size_bytes, row = next_row(1)
        if size_bytes > 0:
            chunk += row
            if len(chunk) >= chunk_bytes:
                yield chunk
                connection.while_waiting()
                chunk = bytearray()
        elif size_bytes == 0:
            _receive(connection)
        else:
            break
    while _result(connection) is not None:
        pass
    if chunk:
        yield chunk


def text_rows(connection: Any, query: str, *parameters: str) -> list[list[Any]]:
    """Each value is None, or as the server printed it. The parameters are `$1` and so on."""
    result = RawCursor(connection).execute(query, parameters or None).pgresult
    rows = (
        [result.get_value(at, it) for it in range(result.nfields)] for at in range(result.ntuples)
    )
    return [[None if it is None else it.decode() for it in row] for row in rows]


class ChangeStream:
    """One thread reads. Another tells the server that this client lives, however long a commit."""

    def __init__(self, connection: Any, slot: str, publication: str) -> None:
        """It starts where the slot was last acknowledged."""
        options = f"proto_version '1', publication_names '{publication}', messages 'true'"
        self._connection = connection
        timeout_seconds = float(connection.execute(_TIMEOUT).fetchone()[0]) / 1000
        self._status_seconds = min(_STATUS_SECONDS, timeout_seconds / 5)
        self._pgconn = _start(
            connection, f'START_REPLICATION SLOT "{slot}" LOGICAL 0/0 ({options})'
        )
        self._lock = threading.Lock()
        self._acknowledged_lsn = 0
        self._is_closed = False
        self._status_loop = env.start_loop("replication-status", self._repeat_status)

    def read(self, wait_seconds: float) -> list[bytes]:
        """The messages that are whole after at most one wait."""
        messages = self._take_messages()
        if not messages and _is_readable(self._pgconn, wait_seconds):
            with self._lock:
                self._pgconn.consume_input()
            messages = self._take_messages()
        return messages

    def acknowledge(self, lsn: int) -> None:
        self._acknowledged_lsn = lsn
        self._send_status(wants_reply=False)

    def close(self) -> None:
        """The connection may be closed only after this."""
        with self._lock:
            self._is_closed = True
        self._status_loop.stop()

    def _take_messages(self) -> list[bytes]:
        next_message, messages = self._pgconn.get_copy_data, []
        with self._lock:
            size_bytes, message = next_message(1)
            while size_bytes > 0:
                messages.append(bytes(message))
                size_bytes, message = next_message(1)
        if size_bytes < 0:
            self._fail()
        return messages

    def _fail(self) -> NoReturn:
        self.close()
        try:
            _result(self._connection)
        except Error as error:
            if (error.sqlstate or "").startswith(_DECODING_ERRORS):
                raise UndecodableLog(f"the slot cannot be read: {server_message(error)}") from None
            raise
        raise OperationalError("the server ended the replication stream")

    def _repeat_status(self) -> float:
        """The reply says how far the server has read, even if it finds nothing to send."""
        with suppress(Error):  # The reader meets it too.
            self._send_status(wants_reply=True)
        return self._status_seconds

    def _send_status(self, *, wants_reply: bool) -> None:
        now_micros = int((env.time() - POSTGRES_EPOCH) * 1e6)
        with self._lock:
            if not self._is_closed:
                lsn = self._acknowledged_lsn
                self._pgconn.put_copy_data(
                    _STATUS.pack(b"r", lsn, lsn, lsn, now_micros, wants_reply)
                )
                self._pgconn.flush()


def _start(connection: Any, statement: str) -> Any:
    pgconn = connection.pgconn
    pgconn.send_query(statement.encode())
    while pgconn.flush():
        connection.while_waiting()
        _is_ready(pgconn, select.POLLOUT, TICK_SECONDS)
    _result(connection)
    return pgconn


def _result(connection: Any) -> Any:
    while connection.pgconn.is_busy():
        _receive(connection)
    result = connection.pgconn.get_result()
    if result is not None and result.status == pq.ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)
    return result


def _receive(connection: Any) -> None:
    while not _is_readable(connection.pgconn, TICK_SECONDS):
        connection.while_waiting()
    connection.pgconn.consume_input()


def _is_readable(pgconn: Any, wait_seconds: float) -> bool:
    return _is_ready(pgconn, select.POLLIN, wait_seconds)


def _is_ready(pgconn: Any, event: int, wait_seconds: float) -> bool:
    poller = select.poll()
    poller.register(pgconn.socket, event)
    return bool(poller.poll(1000 * wait_seconds))
