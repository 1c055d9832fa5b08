"""Connections to the source, and what their errors mean for the replicator.

PyMySQL can neither be interrupted in a read nor say whether more has arrived, and it reads rows
slowly. So a `Connection` reads the socket for it. This file and `events` are the only ones that go
below PyMySQL's API.
"""

from __future__ import annotations

import math
import re
import select
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

import pymysql
from pymysql.constants import COMMAND, CR, ER
from pymysql.err import raise_mysql_exception

from corrie.errors import SourceError
from corrie.replication.mysql.encodings import packed_at
from corrie.replication.mysql.packets import take_packets, text_rows
from corrie.replication.source import Context, Unavailable
from corrie.runtime import env
from corrie.runtime.masking import unless_secret
from corrie.store.backends.address import Address
from corrie.store.backends.mysql_client import code_of, connect, connection_settings, explained

Row: TypeAlias = tuple[Any, ...]
"""Each value is the bytes of its text, in UTF-8, or `None`."""

TICK_SECONDS = 0.1

_READ_BYTES = 256 << 10
_BATCH_BYTES = 2 << 20
_END, _ERROR = 0xFE, 0xFF
_LONGEST_END_BYTES = 8
"""A row can start with the same byte, but is then far longer."""
_DAY_SECONDS = 86_400
_SET_UP = f"""
    SET SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_quote_show_create = 1,
        sql_select_limit = {2**64 - 1}, sql_big_selects = 1, sql_safe_updates = 0,
        completion_type = 0, net_write_timeout = {_DAY_SECONDS}, wait_timeout = {_DAY_SECONDS}"""
_SET_UP_MYSQL = """, max_execution_time = 0
    /*!80030 , show_gipk_in_create_table_and_information_schema = 1 */"""
_SET_UP_MARIADB = """, max_statement_time = 0, idle_transaction_timeout = 0,
    idle_readonly_transaction_timeout = 0"""
_KILLED = 1927
_PASSING = (
    *(ER.SERVER_SHUTDOWN, ER.LOCK_WAIT_TIMEOUT, ER.LOCK_DEADLOCK, ER.QUERY_INTERRUPTED, _KILLED),
    *range(CR.CR_ERROR_FIRST, CR.CR_ERROR_LAST),
)


class Server:
    def __init__(self, address: Address, context: Context) -> None:
        self.url = address.url
        connection_settings(address)  # It names a wrong option now.
        self._address = address
        self._context = context

    @contextmanager
    def connect(self, *, is_patient: bool = False) -> Iterator[Connection]:
        """A patient connection has no time limit, for work that waits for others' locks."""
        try:
            client = connect(self._address)
        except pymysql.Error as error:
            raise Unavailable(f"{self.url}: {explained(error)}") from unless_secret(error)
        seconds = math.inf if is_patient else self._address.timeout_seconds
        with closing(client):
            yield Connection(client, self._context.require_running, seconds)

    @contextmanager
    def error_context(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, _Lost) as error:
            kind = Unavailable if is_passing(error) else SourceError
            raise kind(f"{self.url}: {explained(error)}") from unless_secret(error)


class Connection:
    def __init__(self, client: Any, require_running: Callable[[], None], seconds: float) -> None:
        self.client, self.require_running = client, require_running
        self.is_mariadb = "MariaDB" in client.server_version
        # Before 11, MariaDB puts a version for old replicas in front of its own.
        numbers = re.findall(r"\d+", client.server_version.removeprefix("5.5.5-"))
        self.version = tuple(map(int, numbers[:2]))
        client._rfile.close()
        self._incoming = client._rfile = _Incoming(client._sock, require_running, seconds)
        self.query(_SET_UP + (_SET_UP_MARIADB if self.is_mariadb else _SET_UP_MYSQL))

    def query(self, statement: str | bytes, *values: object) -> Any:
        with self.client.cursor() as cursor:
            cursor.execute(statement, values or None)
            return cursor.fetchall()

    def value(self, statement: str) -> Any:
        return self.query(statement)[0][0]

    def rows(self, query: str) -> list[Row]:
        return [row for batch in self.batches(query) for row in batch]

    def batches(self, query: str) -> Iterator[list[Row]]:
        """Read them all, or close the connection."""
        self.client._execute_command(COMMAND.COM_QUERY, query)
        while not (packets := self.packets(TICK_SECONDS)):
            pass
        width, size_bytes = packed_at(packets[0], 0)[0], 0
        preamble = width + 2  # The count of columns, each of them, and their end.
        while not (len(packets) > preamble and is_end(packets[-1])):
            if size_bytes >= _BATCH_BYTES and len(packets) > preamble:
                yield text_rows(packets[preamble:], width)
                packets, preamble, size_bytes = [], 0, 0
            arrived = self.packets(TICK_SECONDS)
            packets += arrived
            size_bytes += sum(map(len, arrived))
        if len(packets) > preamble + 1:
            yield text_rows(packets[preamble:-1], width)

    def packets(self, wait_seconds: float) -> list[bytes]:
        """Those that have arrived. It raises the server's error, which is always the last."""
        self._incoming.receive(wait_seconds)
        packets = take_packets(self._incoming.received)
        if packets and packets[-1][0] == _ERROR:
            raise_mysql_exception(packets[-1])
        return packets


class _Lost(OSError):
    pass


class _Incoming:
    """To PyMySQL, it is the socket's file."""

    def __init__(self, socket: Any, require_running: Callable[[], None], seconds: float) -> None:
        self.received = bytearray()
        self._socket, self._require_running = socket, require_running
        self._timeout_seconds, self._silent_seconds = seconds, 0.0
        self._poll = select.poll()
        self._poll.register(socket, select.POLLIN)

    def receive(self, wait_seconds: float) -> None:
        self._require_running()
        began = env.monotonic()
        if not self._poll.poll(1000 * wait_seconds):
            self._silent_seconds += env.monotonic() - began
            if self._silent_seconds > self._timeout_seconds:
                raise _Lost(f"the server has been silent for {self._timeout_seconds:g} s")
            return
        try:
            # It is more than a record of TLS, so nothing stays behind where `poll` cannot see it.
            arrived = self._socket.recv(_READ_BYTES)
        except OSError as error:
            raise _Lost(f"the connection was lost: {error}") from None
        if not arrived:
            raise _Lost("the server closed the connection")
        self.received += arrived
        self._silent_seconds = 0

    def read(self, size_bytes: int) -> bytes:
        while len(self.received) < size_bytes:
            self.receive(TICK_SECONDS)
        taken = bytes(self.received[:size_bytes])
        del self.received[:size_bytes]
        return taken

    def close(self) -> None:
        pass


def is_end(packet: bytes) -> bool:
    return packet[0] == _END and len(packet) <= _LONGEST_END_BYTES


def is_passing(error: Exception) -> bool:
    return isinstance(error, _Lost | pymysql.InterfaceError) or code_of(error) in _PASSING


def quoted(*names: str) -> str:
    """An identifier, or several with dots between."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)
