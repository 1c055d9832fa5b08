"""The binlog's events, from mysql-replication.

The library reads through a `_Dump`, which makes up for what it lacks:

- It cannot read compressed transactions or events, so they are unpacked.
- It fails on status variables, optional metadata and column types that are newer than itself. None
  of those is needed, so they are left out or renamed.
- It would connect again by itself, in the middle of a transaction.
"""

from __future__ import annotations

import io
import struct
import zlib
from collections import deque
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import pymysql
import zstandard
from pymysql.constants import ER
from pymysql.protocol import MysqlPacket
from pymysqlreplication import BinLogStreamReader, event, row_event
from pymysqlreplication.constants import BINLOG

from corrie.errors import CorrieError
from corrie.replication.bad_reads import UndecodableLog
from corrie.replication.mysql.encodings import inflated, packed_at
from corrie.replication.mysql.places import End, file_and_offset
from corrie.replication.mysql.wire import TICK_SECONDS, Connection, Server, is_end
from corrie.replication.source import Stopped, Unavailable
from corrie.runtime import env
from corrie.runtime.masking import cause_of
from corrie.store.backends.mysql_client import code_of, explained

_HEADER = struct.Struct("<IBIIIH")
_HEARTBEAT_SECONDS = 1
_CHECKSUM_BYTES = 4
_PAYLOAD = 40
_PAYLOAD_COMPRESSION_FIELD, _NOT_COMPRESSED = 2, 255
_COMPRESSED_QUERY = 165
_COMPRESSED_ROWS = {
    166: BINLOG.WRITE_ROWS_EVENT_V1,
    167: BINLOG.UPDATE_ROWS_EVENT_V1,
    168: BINLOG.DELETE_ROWS_EVENT_V1,
}
_QUERY_HEAD_BYTES = 13
_LOAD_HEAD_BYTES = 26
_TABLE_HEAD_BYTES = 8
_KNOWN_TYPES = bytes.maketrans(bytes([140, 141, 242]), bytes([252, 15, 252]))
"""MariaDB's compressed columns and MySQL's vectors lie in a row as blobs and varchars do."""
_PASSED_ON = {
    *_COMPRESSED_ROWS.values(),
    BINLOG.WRITE_ROWS_EVENT_V2,
    BINLOG.UPDATE_ROWS_EVENT_V2,
    BINLOG.DELETE_ROWS_EVENT_V2,
    BINLOG.PARTIAL_UPDATE_ROWS_EVENT,
    BINLOG.TABLE_MAP_EVENT,
    BINLOG.ROTATE_EVENT,
    BINLOG.XID_EVENT,
    BINLOG.XA_PREPARE_EVENT,
    BINLOG.MARIADB_GTID_EVENT,
    BINLOG.INCIDENT_EVENT,
}
_BETWEEN_TRANSACTIONS = {
    BINLOG.FORMAT_DESCRIPTION_EVENT,
    BINLOG.STOP_EVENT,
    BINLOG.PREVIOUS_GTIDS_LOG_EVENT,
    BINLOG.MARIADB_BINLOG_CHECKPOINT_EVENT,
    BINLOG.MARIADB_GTID_GTID_LIST_EVENT,
    BINLOG.MARIADB_START_ENCRYPTION_EVENT,
}
"""Only their places matter."""
_CLASSES = [
    *(event.QueryEvent, event.RotateEvent, event.XidEvent, event.XAPrepareEvent),
    *(event.MariadbGtidEvent, event.NotImplementedEvent, row_event.PartialUpdateRowsEvent),
    *(row_event.WriteRowsEvent, row_event.UpdateRowsEvent, row_event.DeleteRowsEvent),
]


class Origin(NamedTuple):
    """An event as it lies in its file."""

    start_offset: int
    end_offset: int
    seconds: int
    checksum: int


@contextmanager
def open_events(server: Server, end: End, place: int, tables: Container[str]) -> Iterator[Events]:
    """From `place` on, with the rows of tables that have one of these names."""
    with server.connect() as connection:
        dump = _Dump(connection)
        file, offset = file_and_offset(end.stem, place)
        reader = BinLogStreamReader(
            {},
            # The server would end another replica's connection if it had the same id.
            server_id=int.from_bytes(env.random_bytes(4)) | 1 << 31,
            pymysql_wrapper=lambda **options: _Control(connection) if "db" in options else dump,
            log_file=file,
            log_pos=offset,
            resume_stream=True,
            blocking=True,
            slave_heartbeat=_HEARTBEAT_SECONDS,
            only_events=_CLASSES,
            filter_non_implemented_events=False,
            only_tables=tables,
            freeze_schema=True,
            enable_logging=False,
        )
        yield Events(reader, dump)


class Events:
    def __init__(self, reader: Any, dump: _Dump) -> None:
        self._reader, self._dump = reader, dump
        self._has_begun = False

    @property
    def origin(self) -> Origin:
        """Of the last event, or of the compressed transaction that held it."""
        seconds, _, _, size_bytes, end_offset, _ = _HEADER.unpack_from(self._dump.packet, 1)
        checksum = zlib.crc32(self._dump.packet[: -self._dump.checksum_bytes or None])
        return Origin(end_offset - size_bytes, end_offset, seconds, checksum)

    @property
    def read_bytes(self) -> int:
        return self._dump.read_bytes

    def next(self, wait_seconds: float) -> Any:
        """`None` if no event comes in time."""
        try:
            if self._has_begun and not self._dump.has_event(wait_seconds):
                return None
            self._has_begun = True  # The first call asks for the log, and gets its file's name.
            return self._reader.fetchone()
        except (CorrieError, Stopped, OSError):
            raise
        except pymysql.Error as error:
            if code_of(error) != ER.MASTER_FATAL_ERROR_READING_BINLOG:
                raise
            raise UndecodableLog(f"the binlog cannot be read: {explained(error)}") from None
        except Exception as error:
            raise UndecodableLog(f"the binlog cannot be decoded: {cause_of(error)}") from error

    def rows_of(self, rows_event: Any) -> bytes:
        left_bytes = rows_event.event_size - rows_event.packet.read_bytes
        return rows_event.packet.read(left_bytes)  # type: ignore[no-any-return]

    def forget_tables(self) -> None:
        """A server that starts again gives the same ids to other tables."""
        self._reader.table_map = {}
        self._dump.table_maps.clear()


class _Dump:
    """To the library, it is PyMySQL's connection."""

    def __init__(self, connection: Connection) -> None:
        self.cursor, self._write_bytes = connection.client.cursor, connection.client._write_bytes
        self.packet = b""
        self.read_bytes = 0
        self.table_maps: set[bytes] = set()
        """Those that the library has read. Each statement repeats them."""
        # The library says this only while checksums are on, but an older file may have them.
        connection.query("SET @master_binlog_checksum = @@global.binlog_checksum")
        has_checksums = connection.value("SELECT @master_binlog_checksum") != "NONE"
        self.checksum_bytes = _CHECKSUM_BYTES * has_checksums
        """In the file that is being read. The library expects the present setting throughout."""
        self._padding = bytes(self.checksum_bytes)
        self._connection = connection
        self._packets: deque[bytes] = deque()
        self._events: Iterator[tuple[int, bytes]] = iter(())
        self._next: tuple[int, bytes] | None = None

    def has_event(self, wait_seconds: float) -> bool:
        while self._next is None:
            self._next = next(self._events, None)
            if self._next is None:
                if not self._packets:
                    self._packets += self._connection.packets(wait_seconds)
                if not self._packets:
                    return False
                self._open(self._packets.popleft())
        return True

    def _read_packet(self) -> Any:
        while self._next is None:
            self.has_event(TICK_SECONDS)
        (kind, body), self._next = self._next, None
        if kind == BINLOG.TABLE_MAP_EVENT:
            self.table_maps.add(body)
            body = _plain_table_map(body)
        size_bytes = _HEADER.size + len(body) + len(self._padding)
        header = _HEADER.pack(0, kind, 0, size_bytes, 0, 0)
        return MysqlPacket(b"".join([b"\0", header, body, self._padding]), "utf8")

    def _open(self, packet: bytes) -> None:
        if is_end(packet):
            raise Unavailable("the server ended the binlog's stream")
        kind = packet[5]
        if kind == BINLOG.FORMAT_DESCRIPTION_EVENT:
            self.checksum_bytes = _CHECKSUM_BYTES * bool(packet[-1 - _CHECKSUM_BYTES])
        self.packet = packet
        self.read_bytes += len(packet)
        body = packet[1 + _HEADER.size : -self.checksum_bytes or None]
        if kind != BINLOG.TABLE_MAP_EVENT or body not in self.table_maps:
            self._events = _mended(kind, body)


class _Control:
    """The library's second connection, which only asks whether to warn of missing metadata."""

    charset = "utf8"

    def __init__(self, connection: Connection) -> None:
        self.get_server_info = connection.client.get_server_info

    def cursor(self) -> _Control:
        return self

    def execute(self, statement: str) -> None:
        pass

    def fetchone(self) -> dict[str, str]:
        return {"Value": "FULL"}


def _mended(kind: int, body: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the body of each event that the library gets in place of this one."""
    if kind in _PASSED_ON:
        yield kind, body
    elif kind in (BINLOG.QUERY_EVENT, BINLOG.EXECUTE_LOAD_QUERY_EVENT, _COMPRESSED_QUERY):
        yield BINLOG.QUERY_EVENT, _plain_query(kind, body)
    elif kind == _PAYLOAD:
        yield from _events_in(body)
    elif kind in _COMPRESSED_ROWS:
        kind = _COMPRESSED_ROWS[kind]
        width, at = packed_at(body, _TABLE_HEAD_BYTES)
        at += (width + 7) // 8 * (2 if kind == BINLOG.UPDATE_ROWS_EVENT_V1 else 1)
        yield kind, body[:at] + inflated(body[at:])
    elif kind in _BETWEEN_TRANSACTIONS:
        yield BINLOG.IGNORABLE_LOG_EVENT, b""


def _plain_table_map(body: bytes) -> bytes:
    at = _TABLE_HEAD_BYTES + body[_TABLE_HEAD_BYTES] + 2  # Past the database's name.
    width, types_at = packed_at(body, at + body[at] + 2)
    metadata_bytes, metadata_at = packed_at(body, types_at + width)
    types = body[types_at : types_at + width].translate(_KNOWN_TYPES)
    end = metadata_at + metadata_bytes + (width + 7) // 8
    return body[:types_at] + types + body[types_at + width : end]


def _plain_query(kind: int, body: bytes) -> bytes:
    database_bytes, variables_bytes = struct.unpack_from("<8xB2xH", body)
    is_load = kind == BINLOG.EXECUTE_LOAD_QUERY_EVENT
    database_at = (_LOAD_HEAD_BYTES if is_load else _QUERY_HEAD_BYTES) + variables_bytes
    text_at = database_at + database_bytes + 1
    text = inflated(body[text_at:]) if kind == _COMPRESSED_QUERY else body[text_at:]
    return body[: _QUERY_HEAD_BYTES - 2] + bytes(2) + body[database_at:text_at] + text


def _events_in(payload: bytes) -> Iterator[tuple[int, bytes]]:
    """One at a time, as a transaction may be far larger than it is when compressed."""
    fields, at = {}, 0
    while field := payload[at]:
        size_bytes, at = packed_at(payload, at + 1)
        fields[field], at = packed_at(payload, at)[0], at + size_bytes
    stream: Any = io.BytesIO(payload[at + 1 :])
    if fields.get(_PAYLOAD_COMPRESSION_FIELD) != _NOT_COMPRESSED:
        unpacking: Any = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
        stream = io.BufferedReader(unpacking)
    while header := stream.read(_HEADER.size):
        _, kind, _, size_bytes, _, _ = _HEADER.unpack(header)
        yield from _mended(kind, stream.read(size_bytes - _HEADER.size))
