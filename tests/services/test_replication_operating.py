"""Positions, checks, verifying, metrics, the command, and what a replicator does to its server."""

import asyncio
import re
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from psycopg.rows import dict_row

import corrie
from corrie.cli import main
from corrie.orm.replicator import ModelReplicator
from corrie.replication import Replicator, Table, position, position_async
from tests.services.replicating import Database, current_state, fresh_database, wait_until
from tests.services.servers import LogicalPostgres, free_port, new_name

PRODUCTS = """
    CREATE TABLE product (id int PRIMARY KEY, stock int, name text, secret text);
    INSERT INTO product SELECT id, 5, 'p' || id, 's' FROM generate_series(1, 9) id"""


def SERVER():
    return LogicalPostgres(fsync="off")


@pytest.fixture
def database(server):
    with fresh_database(server) as database:
        database.execute(PRODUCTS)
        yield database


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def consumer(store):
    with corrie.Consumer(store, wait=False) as consumer:
        yield consumer


@pytest.fixture
def run(database, store):
    def run(*flags, exit_code=0, url=database.url):
        arguments = ["replicate", url, str(store), *flags]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def made(database):
    return database.slots() + database.query("SELECT pubname FROM pg_publication")


def test_a_writer_reads_its_write_and_is_left_in_no_transaction(database, store, consumer):
    with (
        Replicator(database.url, store, "product"),
        psycopg.connect(database.url, row_factory=dict_row) as connection,
    ):
        for stock in range(20):
            connection.execute("UPDATE product SET stock = %s WHERE id = 7", [stock])
            with pytest.raises(corrie.UsageError, match="commit first"):
                position(connection)
            connection.commit()
            written = position(connection)
            assert connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
            assert consumer.wait_for_position(written, timeout=20)["product"][7].stock == stock
    assert written.replace("-", "").isalnum() and len(written) < 64


def test_an_async_writer_reads_its_write(database, store, consumer):
    async def write():
        async with await psycopg.AsyncConnection.connect(database.url) as connection:
            await connection.execute("DELETE FROM product")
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
        ("CREATE TABLE t (n int)", "t", r"public.t has no primary key.*ADD PRIMARY KEY"),
        (
            "CREATE TABLE t (n int PRIMARY KEY DEFERRABLE)",
            "t",
            "deferrable.*DROP CONSTRAINT t_pkey",
        ),
        ("ALTER TABLE product REPLICA IDENTITY NOTHING", "product", "REPLICA IDENTITY DEFAULT"),
        (
            "CREATE TABLE t (n int PRIMARY KEY) PARTITION BY LIST (n);"
            "CREATE TABLE part PARTITION OF t DEFAULT; ALTER TABLE part REPLICA IDENTITY NOTHING",
            "t",
            "replica identity of public.part lacks its key",
        ),
        ("CREATE UNLOGGED TABLE t (n int PRIMARY KEY)", "t", "SET LOGGED"),
        ("CREATE VIEW t AS SELECT 1", "t", "is not a table"),
        ("SELECT", "Product", "there is no table Product"),
        ("SELECT", Table("product", exclude="secert"), "no column secert.*id, stock, name, secret"),
        ("SELECT", Table("product", exclude="id"), "cannot be excluded"),
        ("SELECT", Table("product", where="stok > 0"), 'column "stok" does not exist'),
        ("SELECT", Table("product", where="stock > random()"), "IMMUTABLE"),
        ("SELECT", Table("product", where="id IN (SELECT 1)"), "subquery"),
        ("SELECT", Table("product", where="true); DROP TABLE product; SELECT (1"), "multiple"),
    ],
    ids=lambda it: it[:30] if isinstance(it, str) else "table",
)
def test_an_unfit_table_is_refused_before_anything_is_made(
    database, store, statements, table, message
):
    database.execute(f"CREATE TABLE good (id int PRIMARY KEY); {statements}")
    with pytest.raises(corrie.DataError, match=message):
        Replicator(database.url, store, ["good", table]).run()
    assert made(database) == [] and not store.exists()
    assert database.value("SELECT count(*) FROM product") == 9


def test_a_table_that_loses_its_key_can_soon_be_updated_again(database, store, consumer):
    with Replicator(database.url, store, "product") as replicator:
        current_state(database, consumer)
        database.execute("ALTER TABLE product DROP CONSTRAINT product_pkey")
        assert "has no primary key" in wait_until(lambda: replicator.metrics().error)
        database.execute("UPDATE product SET stock = 0")
        database.execute("ALTER TABLE product ADD PRIMARY KEY (name)")
        assert current_state(database, consumer)["product"]["p1"].stock == 0


def test_a_table_that_lost_its_key_meanwhile_is_withdrawn_at_the_start(
    database, store, consumer, run
):
    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
    database.execute("ALTER TABLE product DROP CONSTRAINT product_pkey")
    assert "DROP TABLE public.product;" in run("--table=product", "--check", exit_code=1)
    assert "has no primary key" in run("--table=product", exit_code=1)
    database.execute("UPDATE product SET stock = 0")


def test_a_start_does_not_deadlock_a_migration(database, store, consumer):
    database.execute("CREATE TABLE other (id int PRIMARY KEY)")
    with psycopg.connect(database.url) as migration:
        migration.execute("ALTER TABLE other ADD n int")
        with Replicator(database.url, store, ["product", "other"]) as replicator:
            wait_until(lambda: database.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
            migration.execute("SET lock_timeout = '500ms'; ALTER TABLE product ADD n int")
            migration.commit()
            assert current_state(database, consumer)["product"][1].n is None
            assert replicator.metrics().failures == 0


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


def test_a_new_name_drops_the_old_slot_unless_the_store_is_a_copy(database, store, tmp_path):
    def replicate(folder, name):
        replicator = Replicator(database.url, folder, "product", name=name)
        with replicator, corrie.Consumer(folder, wait=False) as consumer:
            current_state(database, consumer)

    replicate(store, "one")
    replicate(store, "two")
    assert made(database) == ["two", ("two",)]
    shutil.copytree(store, copy := tmp_path / "copy")
    problems = Replicator(database.url, copy, "product").check()
    assert any(f"was made for the store {store}" in it.message for it in problems)
    replicate(copy, "three")
    assert sorted(database.slots()) == ["three", "two"]
    assert "reading the slot two" in str(Replicator(database.url, copy, "product").check())


def test_the_statements_that_check_prints_mend_what_a_role_lacks(server, database, run):
    owner, role = new_name(), new_name()
    database.execute(
        f"CREATE ROLE {owner}; CREATE ROLE {role} LOGIN PASSWORD 'pw';"
        f"ALTER TABLE product OWNER TO {owner}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"
    )
    url = f"postgresql://{role}:pw@127.0.0.1:{server.port}/{database.name}"
    for lacks in (["may not replicate", "may not create", "only the owner"], ["row security"]):
        lines = run("--table=product", "--check", url=url, exit_code=1).splitlines()
        errors = [number for number, line in enumerate(lines) if line.startswith("error: ")]
        for lack, number in zip(lacks, errors, strict=True):
            assert lack in lines[number]
            database.execute(lines[number + 1])
    output = run("--table=product", "--check", url=url)
    assert "ready to replicate" in output and "warning: nothing bounds the log" in output
    assert made(database) == []


def test_check_says_what_a_server_lacks(store):
    with LogicalPostgres(
        wal_level="replica", max_replication_slots=1, synchronous_standby_names="a, *"
    ) as server:
        problems = Replicator(server.database_url(), store, []).check()
        assert [it.remedy.split(";")[0] for it in problems if it.is_fatal] == [
            "ALTER SYSTEM SET wal_level = logical",
            "ALTER SYSTEM SET max_replication_slots = 2",
            "list only the standbys there, by their own names",
        ]


def test_a_wrong_password_is_reported_and_not_shown(server, run):
    url = f"postgresql://dummy:wr0ng@127.0.0.1:{server.port}/postgres"
    output = run("--table=product", url=url, exit_code=1)
    assert "password authentication failed" in output and "wr0ng" not in output


def test_the_slot_of_another_program_is_left_alone(database, run):
    database.execute("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')")
    assert "something else has a slot" in run("--table=product", "--name=theirs", exit_code=1)
    assert "did not make theirs" in run("--drop", "--name=theirs", exit_code=1)
    assert database.slots() == ["theirs"]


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
                return "corrie_replicator_retained_bytes{" in text and text

            assert "corrie_replicator_lag_seconds{" in wait_until(scraped)
            assert "equals the database" in run(*flags, "--verify")
            assert "stop it first" in run("--drop", exit_code=1)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
        assert b"copied product: 1 row(s)" in process.stderr.read()
    assert "dropped the slot corrie_" in run("--drop")
    assert made(database) == [] and "nothing to drop" in run("--drop")


def test_verify_finds_nothing_while_rows_keep_changing(database, store, consumer):
    stop = threading.Event()

    def write():
        with database.connect() as connection:
            while not stop.wait(0.002):
                connection.execute("UPDATE product SET stock = stock + 1")

    with Replicator(database.url, store, "product") as replicator:
        current_state(database, consumer)
        database.execute("ALTER TABLE product DROP name, ADD name text DEFAULT 'x'")
        (writer := threading.Thread(target=write)).start()
        try:
            assert [replicator.verify() for _ in range(3)] == [[]] * 3
        finally:
            stop.set()
            writer.join()
    wait_until(lambda: database.value("SELECT count(*) FROM pg_replication_slots") == 1)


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


def test_lag_grows_while_a_copy_waits_and_close_does_not(database, store, consumer):
    with psycopg.connect(database.url) as blocker:
        with Replicator(database.url, store, "product") as replicator:
            current_state(database, consumer)
            database.execute("CREATE TABLE other (n int)")
            blocker.execute("INSERT INTO other VALUES (1)")
            database.execute("TRUNCATE product")
            wait_until(lambda: replicator.metrics().lag_seconds > 1)
            database.execute("INSERT INTO other SELECT generate_series(1, 20000)")
            wait_until(lambda: replicator.metrics().lag_bytes > 500_000)
            assert replicator.metrics().is_leader
        wait_until(lambda: database.value("SELECT count(*) FROM pg_replication_slots") == 1)
    assert len(consumer.state["product"]) == 9


def test_a_log_that_the_server_cannot_decode_is_left_behind(server, store, consumer):
    database = Database(server, new_name())
    with server.client() as connection:
        connection.execute(f"CREATE DATABASE {database.name} ENCODING SQL_ASCII TEMPLATE template0")
    database.url += "?client_encoding=UTF8"
    database.execute(PRODUCTS)
    with Replicator(database.url, store, "product") as replicator:
        with psycopg.connect(database.url) as connection:
            consumer.wait_for_position(position(connection), 20)
            connection.execute("UPDATE product SET name = convert_from('\\xff', 'SQL_ASCII')")
            connection.execute("UPDATE product SET name = 'mended'")
            connection.commit()
            assert (
                consumer.wait_for_position(position(connection), 20)["product"][1].name == "mended"
            )
        assert replicator.metrics().failures == 3
    replicator.drop()


def test_a_version_from_another_producer_is_put_right(database, store, consumer):
    with Replicator(database.url, store, "product"):
        current_state(database, consumer)
    with corrie.Producer(store) as producer, producer.update() as update:
        update.delete("product", 1)
    with Replicator(database.url, store, "product"):
        assert len(current_state(database, consumer)["product"]) == 9
    assert len(database.slots()) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda url: Replicator("shop", "store", "t"), "given by a URL"),
        (lambda url: Replicator(url, "store", ["a.t", "b.t"]), "would both be the type t"),
        (lambda url: Replicator(url, "store", [5]), "a table's name must be text"),
        (lambda url: Replicator(url, "store", "t", name="My slot"), "not one for a slot"),
        (lambda url: Replicator(url, "store", []).run(), "no tables"),
        (lambda url: Table("shop.String"), "kept for plain values"),
        (lambda url: position(url), "this is a str"),
    ],
    ids=range(7),
)
def test_a_wrong_argument_is_named(server, make, message):
    with pytest.raises(corrie.UsageError, match=message):
        make(server.database_url())


@pytest.mark.parametrize("page", ["README.md", "docs/replication.md"])
def test_the_manual_reads_its_own_write(database, tmp_path, monkeypatch, page):
    text = (Path(__file__).parents[2] / page).read_text()
    examples = re.findall(r"^```py\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    [example] = [it for it in examples if "wait_for_position" in it]
    example = example.replace("postgresql://app@db/shop", database.url)
    monkeypatch.chdir(tmp_path)
    with Replicator(database.url, "./shop", "product"), psycopg.connect(database.url) as connection:
        wait_until((tmp_path / "shop/announced.version").exists)
        names = {"connection": connection}
        exec(example.replace("timeout=1)", "timeout=20)"), names)
        names["consumer"].close()
