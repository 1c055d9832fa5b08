"""Positions, checks, verifying, metrics and the command."""

import asyncio
import signal
import subprocess
import sys
import threading
import time
import urllib.request

import pytest

import corrie
from corrie.orm.replicator import ModelReplicator
from corrie.replication import Replicator, Table, position, position_async
from tests.services.dialects import EVERY_SERVER
from tests.services.replicating import (
    assert_refused_before_anything_is_made,
    current_state,
    wait_until,
)
from tests.services.servers import (
    LOGIN,
    free_port,
)

SERVERS = EVERY_SERVER

pytestmark = pytest.mark.usefixtures("products")


def test_a_writer_reads_its_write_and_is_left_in_no_transaction(database, store, consumer):
    with (
        Replicator(database.url, store, "product"),
        database.connect_as_application() as connection,
    ):
        for stock in range(20):
            connection.execute("UPDATE product SET stock = %s WHERE id = 7", [stock])
            with pytest.raises(corrie.UsageError, match="commit first"):
                position(connection)
            connection.commit()
            written = position(connection)
            assert position(connection) > written  # It would refuse an open transaction.
            assert consumer.wait_for_position(written, timeout=20)["product"][7].stock == stock
    assert written.replace("-", "").isalnum() and len(written) < 64


def test_an_async_writer_reads_its_write(database, store, consumer):
    async def write():
        async with await database.connect_async() as connection:
            async with connection.cursor() as cursor:
                await cursor.execute("DELETE FROM product")
            with pytest.raises(corrie.UsageError, match="commit first"):
                await position_async(connection)
            await connection.commit()
            with pytest.raises(corrie.UsageError, match="position_async an AsyncConnection"):
                position(connection)
            return await consumer.wait_for_position_async(await position_async(connection), 20)

    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
        assert len(asyncio.run(write())["product"]) == 0


@pytest.mark.parametrize(
    ("statements", "table", "message"),
    [
        ("CREATE TABLE t (n int)", "t", r"t`? has no primary key.*ADD PRIMARY KEY"),
        ("CREATE VIEW t AS SELECT 1 AS n", "t", "is not a table"),
        ("SELECT 1", "Product", "there is no table Product"),
        ("SELECT 1", Table("product", exclude="secert"), "no column secert.*id, stock, name"),
        ("SELECT 1", Table("product", exclude="id"), "cannot be excluded"),
        ("SELECT 1", Table("product", where="stok > 0"), "cannot be used: .*stok"),
        ("SELECT 1", Table("product", where="now() > '2020-01-01'"), "cannot be used"),
        ("SELECT 1", Table("product", where="id IN (SELECT id FROM good)"), "cannot be used"),
        ("SELECT 1", Table("product", where="true); DROP TABLE product; --"), "cannot be used"),
    ],
    ids=["key", "view", "table", "column", "excluded", "typo", "now", "subquery", "statements"],
)
def test_an_unfit_table_is_refused_before_anything_is_made(
    database, store, statements, table, message
):
    assert_refused_before_anything_is_made(database, store, statements, table, message)


def test_lag_falls_while_only_other_tables_change(database, replicating):
    database.execute("CREATE TABLE other (n int)")
    with replicating("product") as (replicator, _):
        began = time.monotonic()

        def is_current():
            database.execute("INSERT INTO other VALUES (1)")
            return replicator.metrics().lag_seconds < time.monotonic() - began - 1

        wait_until(is_current)


def test_a_table_that_loses_its_key_can_soon_be_updated_again(database, store, consumer):
    with Replicator(database.url, store, "product") as replicator:
        current_state(database, consumer)
        database.execute(database.dropping_key.format("product"))
        assert "has no primary key" in wait_until(lambda: replicator.metrics().error)
        database.execute("UPDATE product SET stock = 0")
        database.execute("ALTER TABLE product ADD PRIMARY KEY (stock, id)")
        assert current_state(database, consumer)["product"][0, 1].name == "p1"


def test_an_orms_replicator_waits_only_for_a_migration(database, store, consumer, caplog):
    def replicator_of(*names):
        tables = list(map(Table, names))
        return ModelReplicator(database.url, store, tables, how_to_migrate="migrate", warnings=[])

    database.execute("CREATE TABLE keyless (id int)")
    with pytest.raises(corrie.CorrieError, match=r"no table later\. To mend it: migrate"):
        replicator_of("later", "keyless").run()
    replicator = replicator_of("later")
    (thread := threading.Thread(target=replicator.run)).start()
    try:
        wait_until(lambda: "waiting for a migration: there is no table later" in caplog.text)
        database.execute("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (7)")
        assert list(current_state(database, consumer)["later"]) == [7]
    finally:
        replicator.close()
        thread.join()


def test_a_wrong_password_is_reported_and_not_shown(database, run):
    url = database.url.replace(LOGIN, "dummy:wr0ng")
    output = run("--table=product", url=url, exit_code=1)
    assert database.refused_login in output and "wr0ng" not in output
    assert len(output.splitlines()) == 1


def test_the_command_replicates_serves_metrics_stops_and_drops(database, store, consumer, run):
    port = free_port()
    flags = ["--table=product", "--exclude=product=secret", "--type=product=Product"]
    flags += ["--where=product=id = 1 OR id = 2", "--where=product=id > 1"]
    command = [sys.executable, "-m", "corrie", "replicate", database.url, store, *flags]
    with subprocess.Popen([*command, f"--metrics={port}"], stderr=subprocess.PIPE) as process:
        try:
            (record,) = current_state(database, consumer)["Product"].values()
            assert corrie.to_dict(record) == {"id": 2, "stock": 5, "name": "p2"}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def scraped():
                text = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
                return "corrie_replicator_lag_bytes{" in text and text

            assert "corrie_replicator_lag_seconds{" in wait_until(scraped)
            assert "equals the database" in run(*flags, "--verify")
            assert "stop it first" in run("--drop", exit_code=1)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
        assert b"copied product: 1 row(s)" in process.stderr.read()
    assert "dropped the " in run("--drop")
    assert database.made() == [] and "nothing to drop" in run("--drop")


def test_verify_finds_nothing_while_rows_keep_changing(database, store, consumer):
    stop = threading.Event()

    def write():
        with database.connect() as connection:
            while not stop.wait(0.002):
                connection.execute("UPDATE product SET stock = stock + 1")

    with Replicator(database.url, store, "product") as replicator:
        current_state(database, consumer)
        database.execute("ALTER TABLE product DROP name, ADD name varchar(9) DEFAULT 'x'")
        (writer := threading.Thread(target=write)).start()
        try:
            assert [replicator.verify() for _ in range(3)] == [[]] * 3
        finally:
            stop.set()
            writer.join()
    wait_until(database.is_left_alone)


def test_verify_names_the_rows_that_differ(database, store, consumer, run):
    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
    database.execute(
        "UPDATE product SET stock = 0 WHERE id = 1; UPDATE product SET id = 10 WHERE id = 2"
    )
    output = run("--table=product", "--verify", exit_code=1)
    for line in ("product 1: different stock", "product 2: extra", "product 10: missing"):
        assert line in output.splitlines()
    assert "may only be behind" in output and "3 in product" in output


def test_a_version_from_another_producer_is_put_right(database, store, consumer):
    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
    with corrie.Producer(store) as producer, producer.update() as update:
        update.delete("product", 1)
    with Replicator(database.url, store, "product"):
        assert len(current_state(database, consumer)["product"]) == 9
    assert len(database.made()) == database.things_made


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda url: Replicator("shop", "store", "t"), "given by a URL"),
        (lambda url: Replicator(url, "store", ["a.t", "b.t"]), "would both be the type t"),
        (lambda url: Replicator(url, "store", [5]), "a table's name must be text"),
        (lambda url: Replicator(url, "store", []).run(), "no tables"),
        (lambda url: Table("shop.String"), "kept for plain values"),
        (lambda url: position(url), "this is a str"),
    ],
    ids=range(6),
)
def test_a_wrong_argument_is_named(server, make, message):
    with pytest.raises(corrie.UsageError, match=message):
        make(server.database_url())
