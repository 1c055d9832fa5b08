"""A MySQL connection for corrie's own tables, on which the server's defaults have no effect."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pymysql
from pymysql.constants import CLIENT, ER

from corrie.store.backends.mysql_client import Connection

_SET_UP = """
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET sql_mode = 'ANSI_QUOTES,STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00',
        completion_type = 'NO_CHAIN', sql_safe_updates = 0, sql_select_limit = ~0,
        max_join_size = ~0, innodb_lock_wait_timeout = {0}, lock_wait_timeout = {0};
    SELECT @@max_allowed_packet, VERSION()"""
_LEAST_VERSIONS = {"MySQL": (8, 0, 23), "MariaDB": (10, 5, 0)}
_COLLATIONS = {"MySQL": "utf8mb4_0900_bin", "MariaDB": "utf8mb4_nopad_bin"}
"""These compare text as bytes. Even utf8mb4_bin ignores trailing spaces."""


@dataclass
class Result:
    rows: list[Any]
    """Those of all statements."""
    rowcount: int
    """How many rows the last statement matched."""

    def fetchone(self) -> Any:
        return self.rows[0] if self.rows else None

    def fetchall(self) -> list[Any]:
        return self.rows


class Session:
    """It is in autocommit mode, and takes several statements at once. Close it after an error."""

    def __init__(self, settings: Mapping[str, Any], lock_seconds: float) -> None:
        flags = CLIENT.MULTI_STATEMENTS | CLIENT.FOUND_ROWS
        self._connection = Connection(**settings, client_flag=flags)
        self.packet_bytes = 1024
        self.packet_bytes, version = self.execute(_SET_UP.format(math.ceil(lock_seconds))).rows[0]
        kind = "MariaDB" if "MariaDB" in version else "MySQL"
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < _LEAST_VERSIONS[kind]:
            self.close()
            least = ".".join(map(str, _LEAST_VERSIONS[kind]))
            raise pymysql.NotSupportedError(
                f"the server is {version}, and corrie needs {kind} {least} or later; upgrade it"
            )
        self.table_options = f"ENGINE InnoDB ROW_FORMAT DYNAMIC COLLATE {_COLLATIONS[kind]}"

    def execute(
        self, statement: str, values: Sequence[object] | Mapping[str, object] | None = None
    ) -> Result:
        if isinstance(values, Mapping):
            statement %= {name: self.literal(value) for name, value in values.items()}
        elif values is not None:
            statement %= tuple(map(self.literal, values))
        self._send(cursor := self._connection.cursor(), statement)
        rows = list(cursor.fetchall())
        while cursor.nextset():
            rows += cursor.fetchall()
        return Result(rows, cursor.rowcount)

    def literal(self, value: object) -> str:
        if isinstance(value, bytes | bytearray):
            return f"X'{value.hex()}'"  # Some releases of PyMySQL would send them as text.
        return str(self._connection.escape(value))

    def stream(self, query: str, batch_rows: int) -> Iterator[Sequence[Any]]:
        """Yields the rows in batches. No other statement may run until the last."""
        cursor = self._connection.cursor(pymysql.cursors.SSCursor)
        self._send(cursor, query)
        result = cursor._result
        try:
            while rows := cursor.fetchmany(batch_rows):
                yield rows
        finally:
            if self._connection.open:
                with suppress(pymysql.Error):
                    cursor.close()
            # Otherwise its finalizer would read the rest from a connection that is gone.
            result.unbuffered_active = False

    def fileno(self) -> int:
        return int(self._connection._sock.fileno())

    def close(self) -> None:
        if self._connection.open:
            self._connection.close()

    def _send(self, cursor: Any, statement: str) -> None:
        # The server would hang up, often before its reason has been read.
        if len(encoded := statement.encode()) + 1 >= self.packet_bytes:
            raise pymysql.OperationalError(
                ER.NET_PACKET_TOO_LARGE,
                f"a statement has {len(encoded):,} bytes, and the limit is {self.packet_bytes:,}",
            )
        cursor.execute(encoded)
