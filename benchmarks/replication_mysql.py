"""Catching up on MySQL's binlog, beside a real replica and beside the library's bare decoding."""

from __future__ import annotations

import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pymysqlreplication import BinLogStreamReader
from pymysqlreplication.row_event import UpdateRowsEvent

import corrie
from benchmarks.measuring import Figures, in_fresh_process
from benchmarks.report import Contest
from corrie.replication import Replicator
from tests.services.dialects import MySQLDatabase, wait_until
from tests.services.mysql_servers import MySQL
from tests.services.servers import PASSWORD

TABLES = ["product"]
MOST_PRODUCTS = 200_000
"""The library takes several seconds for each 100,000 changes."""
ROWS_PER_TRANSACTION = 1_000
SMALL_TRANSACTIONS = 5_000

_PATIENCE_SECONDS = 600
_RESTOCK = "UPDATE product SET stock = stock + 1, updated = NOW(6)"
_SCHEMA = """
CREATE TABLE product (
    id bigint PRIMARY KEY, brand_id int NOT NULL, sku varchar(20) NOT NULL,
    name varchar(100) NOT NULL, price decimal(10, 2) NOT NULL, stock int NOT NULL,
    is_active boolean NOT NULL, updated timestamp(6) NOT NULL
)
"""
_CONTENT = """
INSERT INTO product SELECT
    n, 1 + FLOOR(RAND(1) * 2000), CONCAT('SKU-', LPAD(n, 8, '0')),
    CONCAT(ELT(1 + n % 4, 'Kettle', 'Desk lamp', 'Rain jacket', 'Notebook'),
        ' ', LEFT(SHA2(n, 256), 12)),
    1 + RAND(2) * 500, RAND(3) * 200, RAND(4) < 0.9,
    TIMESTAMP '2024-01-01 00:00:00' + INTERVAL RAND(5) * 700 * 86400 SECOND
FROM {numbers}
"""
_REPLICA, _LIBRARY = "a MySQL replica", "mysql-replication's bare decoding"
_LEAST_RATE = 0.7
_WORK = {"large": "transactions of 1,000 rows", "small": "transactions of one row"}
ROWS = [
    Contest(f"MySQL: catch up on {work}", f"mysql_{size}", peer, f"{name}_{size}", target)
    for size, work in _WORK.items()
    for peer, name, target in [
        (_REPLICA, "replica", None),
        (_LIBRARY, "library", round(1 / _LEAST_RATE, 2)),
    ]
]


def measure(folder: Path, products: int) -> tuple[Figures, str]:
    """Only one of the three runs at a time, and all catch up on the same transactions."""
    products, store, figures = min(products, MOST_PRODUCTS), folder / "mysql", {}
    # The library needs that metadata for the columns' names and signs.
    with MySQL(binlog_row_metadata="FULL") as primary, MySQL(server_id=2) as second:
        shop, peer = MySQLDatabase(primary, "app"), MySQLDatabase(second, "app")
        shop.execute(f"{_SCHEMA}; {_CONTENT.format(numbers=shop.numbers(1, products))}")
        peer.execute(
            f"""CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1',
            SOURCE_PORT = {primary.port}, SOURCE_USER = 'dummy',
            SOURCE_PASSWORD = '{PASSWORD}', GET_SOURCE_PUBLIC_KEY = 1"""
        )
        copy_seconds = in_fresh_process(_copy, shop.url, store)
        _replica_catch_up(shop, peer)
        notes = [f"In MySQL, {products:,} products are copied in {copy_seconds:.2f} s."]
        for size, rows, each in [
            ("large", products // 2, ROWS_PER_TRANSACTION),
            ("small", min(products // 2, SMALL_TRANSACTIONS), 1),
        ]:
            start = shop.end_of_log()
            _change(shop, rows, each)
            times = {
                "mysql": in_fresh_process(_catch_up, shop.url, store, shop.position()),
                "replica": _replica_catch_up(shop, peer),
                "library": in_fresh_process(_decode, primary.login("app"), start, rows),
            }
            _check(shop, store, peer)
            figures |= {f"{name}_{size}": it for name, it in times.items()}
            ours, replica, library = (f"{rows / it:,.0f}" for it in times.values())
            notes.append(
                f"In {_WORK[size]}, corrie catches up on {ours} rows a second, "
                f"the replica on {replica}, and the library decodes {library}."
            )
    return figures, " ".join(notes)


def _change(shop: MySQLDatabase, rows: int, each: int) -> None:
    """Changes every second product."""
    with shop.connect() as connection:
        for first in range(0, rows, each):
            keys = [2 * it + 1 for it in range(first, min(rows, first + each))]
            connection.execute(f"{_RESTOCK} WHERE id IN %s", [keys])


def _copy(url: str, store: Path) -> float:
    start = time.perf_counter()
    with Replicator(url, store, TABLES):
        wait_until((store / "announced.version").exists, _PATIENCE_SECONDS)
        return time.perf_counter() - start


def _catch_up(url: str, store: Path, end: str) -> float:
    """This includes the replicator's start, in which it loads the dataset."""
    pa.array([0])  # It imports pandas, if that is installed. The library's imports are untimed too.
    with corrie.Consumer(store) as consumer:
        start = time.perf_counter()
        with Replicator(url, store, TABLES):
            consumer.wait_for_position(end, timeout=_PATIENCE_SECONDS)
            return time.perf_counter() - start


def _replica_catch_up(shop: MySQLDatabase, peer: MySQLDatabase) -> float:
    """It has the server's default settings, and so four threads that apply transactions."""
    file, offset = shop.end_of_log()
    with peer.connect() as connection:
        start = time.perf_counter()
        connection.execute("START REPLICA")
        waiting = "SELECT SOURCE_POS_WAIT(%s, %s, %s) >= 0"
        assert connection.execute(waiting, [file, offset, _PATIENCE_SECONDS]).fetchone() == (1,)
        elapsed = time.perf_counter() - start
        connection.execute("STOP REPLICA")
    return elapsed


def _decode(login: dict[str, object], start: tuple[str, int], rows: int) -> float:
    """It does nothing with the rows."""
    began = time.perf_counter()
    reader = BinLogStreamReader(
        login,
        server_id=3,
        log_file=start[0],
        log_pos=start[1],
        resume_stream=True,
        only_events=[UpdateRowsEvent],
        only_tables=TABLES,
        freeze_schema=True,
    )
    assert sum(len(event.rows) for event in reader) == rows
    return time.perf_counter() - began


def _check(shop: MySQLDatabase, store: Path, peer: MySQLDatabase) -> None:
    totals = "SELECT count(*), sum(stock) FROM product"
    with corrie.Consumer(store, follow=False) as consumer:
        stock = consumer.state["product"].to_arrow(columns=["stock"])["stock"]
    assert shop.query(totals) == peer.query(totals) == [(len(stock), pc.sum(stock).as_py())]
