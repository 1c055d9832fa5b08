"""The replicator on a real server, beside PostgreSQL's own logical subscriber on a second one."""

from __future__ import annotations

import os
import shutil
import statistics
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

import psycopg
import pyarrow.compute as pc

import corrie
from benchmarks import orm_reads, replication_mysql
from benchmarks.measuring import SPAWN, Figures, in_fresh_process, seconds
from benchmarks.report import Contest, contests
from corrie.replication import Replicator, position
from tests.services import servers
from tests.services.dialects import PostgresDatabase as Database
from tests.services.replicating import current_state, replicating_process

TABLES = ["product", "brand"]
ROUNDS = 3
ROWS_PER_TRANSACTION = 1_000
TRANSACTIONS_PER_SECOND = 500
LOAD_SECONDS = 10
UPDATES = 200

_BRANDS = 2_000
_WRITERS = 4
_PATIENCE_SECONDS = 600
_RESTOCK = "UPDATE product SET stock = stock + 1, updated = now()"
_SCHEMA = """
CREATE TABLE brand (id int PRIMARY KEY, name text NOT NULL, country text NOT NULL);
CREATE TABLE product (
    id bigint PRIMARY KEY, brand_id int NOT NULL, sku text NOT NULL, name text NOT NULL,
    price numeric(10, 2) NOT NULL, stock int NOT NULL, is_active boolean NOT NULL,
    updated timestamptz NOT NULL
)
"""
_CONTENT = """
SELECT setseed(0.5);
INSERT INTO brand SELECT n, 'Brand ' || n, (ARRAY['DE', 'JP', 'NO', 'US'])[1 + n % 4]
FROM generate_series(1, {brands}) n;
INSERT INTO product SELECT
    n, 1 + floor(random() * {brands}), 'SKU-' || lpad(n::text, 8, '0'),
    (ARRAY['Kettle', 'Desk lamp', 'Rain jacket', 'Notebook'])[1 + n % 4]
        || ' ' || left(md5(n::text), 12),
    1 + random() * 500, random() * 200, random() < 0.9,
    timestamptz '2024-01-01 00:00Z' + random() * interval '700 days'
FROM generate_series(1, {products}) n
"""

_Writing = Future[dict[int, float]]
"""When the change to each product was committed."""

_SUBSCRIBER = "PostgreSQL's subscriber"
_UPDATE = "a one-record `update`"
ROWS = [
    Contest("first copy", "copy", _SUBSCRIBER, "subscriber_copy", 1),
    Contest("catch up on half the rows", "catch_up", _SUBSCRIBER, "subscriber_catch_up", 1),
    Contest("commit to a waiting worker, median", "waiting_median", _UPDATE, "update", 3),
    Contest("commit to a waiting worker, p99", "waiting_p99", _UPDATE, "update", 10),
    Contest("commit to a worker's subscriber, median", "following_median", _UPDATE, "update"),
    Contest("commit to a worker's subscriber, p99", "following_p99", _UPDATE, "update"),
    Contest("`position` and `wait_for_position`, median", "own_median", _UPDATE, "update"),
    Contest("`position` and `wait_for_position`, p99", "own_p99", _UPDATE, "update"),
    *orm_reads.ROWS,
    *replication_mysql.ROWS,
]


def run(folder: Path, products: int, parts: Collection[str]) -> str:
    servers.isolate(os.environ)
    figures: Figures = {}
    notes = [f"{products:,} products."] if set(parts) != {"mysql"} else []
    if not {"copy", "catch-up", "latency"}.isdisjoint(parts):
        figures |= _on_postgres(folder, products, parts, notes)
    if "mysql" in parts:
        on_mysql, note = replication_mysql.measure(folder, products)
        figures |= on_mysql
        notes.append(note)
    if "reads" in parts:
        figures |= orm_reads.measure(folder, products)
    return f"{' '.join(notes)}\n\n{contests(ROWS, figures)}"


def _on_postgres(folder: Path, products: int, parts: Collection[str], notes: list[str]) -> Figures:
    figures: Figures = {}
    with servers.LogicalPostgres(max_slot_wal_keep_size="10GB") as server:
        shop = Database(server, "postgres")
        shop.execute(_SCHEMA)
        shop.execute(_CONTENT.format(brands=_BRANDS, products=products))
        _settle(shop)
        if "copy" in parts or "catch-up" in parts:
            changed = products // 2 if "catch-up" in parts else 0
            rounds = [_beside_subscriber(shop, folder / "store", changed) for _ in range(ROUNDS)]
            figures |= {name: statistics.median(it[name] for it in rounds) for name in rounds[0]}
            if changed:
                ours, theirs = (changed / figures[it] for it in ("catch_up", "subscriber_catch_up"))
                notes.append(
                    f"corrie catches up on {ours:,.0f} rows a second, the peer {theirs:,.0f}."
                )
        if "latency" in parts:
            figures |= _latencies(shop, folder, products)
            notes.append(f"Workers are measured at {figures['rate']:.0f} transactions a second.")
    return figures


def _beside_subscriber(shop: Database, store: Path, changed: int) -> Figures:
    """Only one of the two runs at a time, and both catch up on the same transactions."""
    with servers.Postgres() as second:
        peer = Database(second, "postgres")
        peer.execute(_SCHEMA)
        shop.execute(f"CREATE PUBLICATION peer FOR TABLE {', '.join(TABLES)}")
        figures = in_fresh_process(_copy, shop.url, store) | _subscriber_copy(shop, peer)
        _check(shop, store, peer)
        if changed:
            peer.execute("ALTER SUBSCRIPTION peer DISABLE")
            _wait_until(shop, "SELECT NOT bool_or(active) FROM pg_replication_slots")
            last_name = _change(shop, changed)
            _settle(peer)
            figures |= in_fresh_process(_catch_up, shop.url, store, shop.position())
            figures |= _subscriber_catch_up(peer, last_name)
            _check(shop, store, peer)
        peer.execute("DROP SUBSCRIPTION peer")
    shop.execute("DROP PUBLICATION peer")
    Replicator(shop.url, store, TABLES).drop()
    shutil.rmtree(store)
    _settle(shop)
    return figures


def _copy(url: str, store: Path) -> Figures:
    """Until a consumer can read the rows, as the peer's clients can."""
    start = time.perf_counter()
    with Replicator(url, store, TABLES):
        _poll((store / "announced.version").exists)
        with corrie.Consumer(store) as consumer:
            assert consumer.state["product"][1].id == 1
            return {"copy": time.perf_counter() - start}


def _subscriber_copy(shop: Database, peer: Database) -> Figures:
    """Until the rows are committed, which is before the peer calls its tables ready."""
    start = time.perf_counter()
    peer.execute(f"CREATE SUBSCRIPTION peer CONNECTION '{shop.url}' PUBLICATION peer")
    _wait_until(peer, "SELECT bool_and(srsubstate IN ('f', 's', 'r')) FROM pg_subscription_rel")
    elapsed = time.perf_counter() - start
    _wait_until(peer, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
    return {"subscriber_copy": elapsed}


def _change(shop: Database, rows: int) -> str:
    """Changes every second product, and last gives brand 1 the name that it returns."""
    name = servers.new_name()
    with shop.connect() as connection:
        for first in range(0, rows, ROWS_PER_TRANSACTION):
            keys = [2 * it + 1 for it in range(first, min(rows, first + ROWS_PER_TRANSACTION))]
            connection.execute(f"{_RESTOCK} WHERE id = ANY(%s)", [keys])
        connection.execute("UPDATE brand SET name = %s WHERE id = 1", [name])
    _settle(shop)
    return name


def _catch_up(url: str, store: Path, end: str) -> Figures:
    """This includes the replicator's start, in which it loads the dataset."""
    with corrie.Consumer(store) as consumer:
        start = time.perf_counter()
        with Replicator(url, store, TABLES):
            consumer.wait_for_position(end, timeout=_PATIENCE_SECONDS)
            return {"catch_up": time.perf_counter() - start}


def _subscriber_catch_up(peer: Database, last_name: str) -> Figures:
    """From the start of its worker, which the server may put off for five seconds."""
    peer.execute("ALTER SUBSCRIPTION peer ENABLE")
    _wait_until(peer, "SELECT count(pid) > 0 FROM pg_stat_subscription")
    has_arrived = f"SELECT name = '{last_name}' FROM brand WHERE id = 1"
    return {"subscriber_catch_up": seconds(lambda: _wait_until(peer, has_arrived))}


def _check(shop: Database, store: Path, peer: Database) -> None:
    totals = "SELECT count(*), sum(stock) FROM product"
    with corrie.Consumer(store, follow=False) as consumer:
        stock = consumer.state["product"].to_arrow(columns=["stock"])["stock"]
    assert shop.query(totals) == peer.query(totals) == [(len(stock), pc.sum(stock).as_py())]


def _latencies(shop: Database, folder: Path, products: int) -> Figures:
    """The replicator, the worker and the writers are three processes.

    Each time starts when a commit returns, and `monotonic` is one clock for all of them.
    """
    store, figures, rates = folder / "store", {}, []
    count = min(TRANSACTIONS_PER_SECOND * LOAD_SECONDS, products // 2)
    *keys, own_key = Random(1).sample(range(1, products + 1), count + 1)
    with replicating_process(shop, store, TABLES):
        _poll((store / "announced.version").exists)
        with corrie.Consumer(store, shared=True, cache_dir=folder / "cache") as worker:
            for name, read in {
                "waiting": _read_by_waiting,
                "following": _read_by_subscribing,
                "own": partial(_read_own_writes, shop, own_key),
            }.items():
                assert current_state(shop, worker)["product"][own_key]
                with ProcessPoolExecutor(1, mp_context=SPAWN) as pool:
                    writing = pool.submit(_write, shop.url, keys)
                    delays = read(worker, writing)
                commits = writing.result().values()
                rates.append(len(commits) / (max(commits) - min(commits)))
                figures[f"{name}_median"] = statistics.median(delays)
                figures[f"{name}_p99"] = statistics.quantiles(delays, n=100)[-1]
    return figures | {"rate": min(rates)} | in_fresh_process(_update, store, keys[:UPDATES])


def _write(url: str, keys: list[int]) -> dict[int, float]:
    """Changes each product in a transaction of its own, on schedule. Gives when each returned."""
    start, commits = time.monotonic() + 0.2, {}

    def write(first: int) -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            for number in range(first, len(keys), _WRITERS):
                time.sleep(max(0, start + number / TRANSACTIONS_PER_SECOND - time.monotonic()))
                connection.execute(f"{_RESTOCK} WHERE id = %s", [keys[number]])
                commits[keys[number]] = time.monotonic()

    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(write, range(_WRITERS)))
    return commits


class _Sightings:
    """When each changed product was first read."""

    def __init__(self) -> None:
        self._times: dict[int, float] = {}

    def note(self, old: corrie.State, new: corrie.State) -> None:
        for key, (before, after) in new.diff(old)["product"].modified.items():
            assert after.stock == before.stock + 1
            self._times[key] = time.monotonic()

    def are_all(self, writing: _Writing) -> bool:
        return writing.done() and len(self._times) == len(writing.result())

    def delays(self, writing: _Writing) -> list[float]:
        return [self._times[key] - commit for key, commit in writing.result().items()]


def _read_by_waiting(worker: corrie.Consumer, writing: _Writing) -> list[float]:
    sightings, old = _Sightings(), worker.state
    while not sightings.are_all(writing):
        with suppress(corrie.WaitTimeout):
            new = worker.wait_for(old.version + 1, timeout=1)
            sightings.note(old, new)
            old = new
    return sightings.delays(writing)


def _read_by_subscribing(worker: corrie.Consumer, writing: _Writing) -> list[float]:
    """Nothing waits, so this is how old the rows are that a worker's other requests read."""
    sightings = _Sightings()
    subscription = worker.subscribe(sightings.note)
    writing.result()
    _poll(lambda: sightings.are_all(writing))
    subscription.cancel()
    return sightings.delays(writing)


def _read_own_writes(
    shop: Database, key: int, worker: corrie.Consumer, writing: _Writing
) -> list[float]:
    delays = []
    worker.wait_for(worker.state.version + 1, timeout=_PATIENCE_SECONDS)  # The load has begun.
    with shop.connect() as connection:
        while not writing.done():
            [(stock,)] = connection.execute(f"{_RESTOCK} WHERE id = %s RETURNING stock", [key])
            start = time.monotonic()
            state = worker.wait_for_position(position(connection), timeout=_PATIENCE_SECONDS)
            assert state["product"][key].stock == stock
            delays.append(time.monotonic() - start)
            time.sleep(0.01)
    return delays


def _update(store: Path, keys: list[int]) -> Figures:
    def put(row: dict[str, object]) -> None:
        with producer.update() as update:
            update.put(row, type="product")

    with corrie.Producer(store) as producer:
        rows = [corrie.to_dict(producer.state["product"][key]) | {"stock": -1} for key in keys]
        return {"update": statistics.median(seconds(partial(put, row)) for row in rows)}


def _settle(database: Database) -> None:
    """So that no vacuum or checkpoint falls on one of the rivals."""
    database.execute("VACUUM ANALYZE")
    database.execute("CHECKPOINT")


def _wait_until(database: Database, query: str) -> None:
    with database.connect() as connection:
        _poll(lambda: connection.execute(query).fetchone() == (True,))


def _poll(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a replica has stopped making progress")
        time.sleep(0.01)
