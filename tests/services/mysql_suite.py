"""The store and the rollup database on a module's `SERVER`, which is MySQL or MariaDB."""

import io
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import pytest
from click.testing import CliRunner

import corrie
from corrie.cli import main
from corrie.store import open_store
from corrie.stream import DatabaseError, Pipeline, Rollup, query
from corrie.stream.databases.mysql_tables import MysqlTransaction
from corrie.stream.databases.opening import open_database
from corrie.stream.databases.protocols import Layout, RowFilter, Unavailable
from corrie.stream.model.partials import Advance, Chunk, IdempotencyKey
from corrie.stream.source_port import SourcePort
from corrie.testing.helpers import Item, get, put, put_item
from tests.services.mysql_places import MysqlPlace, run
from tests.services.rollup_suite import *  # noqa: F403
from tests.services.servers import LOGIN, PASSWORD, free_port, new_name
from tests.services.suites import BatchingServerStore
from tests.stored.collecting import STORED_CALLS, check_opens_whole_and_goes_on, collect
from tests.stream.places import T0
from tests.stream.test_against_duckdb import *  # noqa: F403
from tests.stream.test_decimals_and_weights import *  # noqa: F403
from tests.stream.test_expressions import *  # noqa: F403
from tests.stream.test_measures import *  # noqa: F403
from tests.stream.test_pipeline import *  # noqa: F403
from tests.stream.test_pipeline import COUNT, eventually, total
from tests.stream.test_querying import *  # noqa: F403
from tests.stream.test_replacing import *  # noqa: F403
from tests.stream.test_several_pipelines import *  # noqa: F403
from tests.stream.test_time_and_size import *  # noqa: F403
from tests.stream.test_windows import *  # noqa: F403

SUM = Rollup("S", by="k", measures={"x": "sum(x)"})
SESSIONS = "SELECT id AS id FROM information_schema.processlist WHERE db = '{}'"


@pytest.fixture
def place(tmp_path, server, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.mysql._LOCK_SECONDS", 1)
    return MysqlPlace(tmp_path, server)


def new_user(server, rights=None):
    """Returns the start of a URL, up to the database."""
    user = new_name()
    run(server, f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY 's3cré'")
    for right in rights or ():
        run(server, f"GRANT {right} TO {user}@'127.0.0.1'")
    return f"mariadb://{user}:s3cré@127.0.0.1:{server.port}"


class TestStore(BatchingServerStore):
    denial = "Access denied.*check the user, and the password"

    @pytest.fixture
    def relayed(self, server, name, relay):
        return lambda timeout=10: server.url(
            name, f"timeout={timeout}&ssl_mode=disabled", relay.port
        )

    @pytest.fixture
    def url(self, server, name):
        """Of a new database."""
        run(server, f"CREATE DATABASE {name}")
        return server.database_url(name)

    def test_reading_makes_no_table_and_racing_writers_make_them_once(self, server, name, url):
        with pytest.raises(corrie.StoreError, match="nothing is published"):
            corrie.Consumer(f"{url}#a")
        assert run(server, "SHOW TABLES", name) == []

        def publish(dataset):
            with corrie.Producer(f"{url}#{dataset}", Item) as producer:
                return put_item(producer, 1)

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(publish, "aAbB"))

    def test_names_are_compared_as_bytes(self, store):
        names = ["e", "E", "é", "e ", "😀", "😁", "%s'\\"]
        store.create_all({name: io.BytesIO(name.encode()) for name in names})
        assert {it.name: get(store, it.name).decode() for it in store.list("")} == {
            name: name for name in names
        }

    def test_no_chunk_is_left_over_and_an_upload_holds_up_no_other_write(self, server, name, url):
        store = open_store(f"{url}#a")
        with store, pytest.raises(ZeroDivisionError), store.create("failed") as stream:
            stream.write(bytes(3 << 20))
            for blob in ("kept", "kept", "moved", "replaced", "deleted"):
                put(store, blob, bytes(3 << 20))
            store.move("moved", "replaced")
            store.move("absent", "kept")
            store.move("kept", "kept")
            store.delete("deleted")
            raise ZeroDivisionError
        owners = "SELECT name, number FROM corrie_chunks LEFT JOIN corrie_files USING (id)"
        assert run(server, f"{owners} ORDER BY 1, 2", name) == [
            {"name": blob, "number": number} for blob in ("kept", "replaced") for number in (0, 1)
        ]

    def test_a_connection_that_the_server_dropped_is_no_failure(self, server, name, url):
        with open_store(f"{url}#a") as store:
            put(store, "x", b"1")
            for session in run(server, SESSIONS.format(name)):
                run(server, f"KILL {session['id']}")
            eventually(lambda: not run(server, SESSIONS.format(name)))
            assert get(store, "x") == b"1"

    def test_a_user_needs_rights_on_the_two_tables_alone(self, server, name, url):
        with corrie.Producer(f"{url}#a", Item) as producer:
            first = put_item(producer, 1)

        def with_rights(rights):
            grants = [f"{rights} ON {name}.corrie_{table}" for table in ("files", "chunks")]
            return f"{new_user(server, grants)}/{name}#a"

        reader = with_rights("SELECT")
        assert corrie.Consumer(reader, follow=False).version == first
        with pytest.raises(corrie.StoreError, match=r"UPDATE command denied.*GRANT that right"):
            corrie.Producer(reader, Item)
        with corrie.Producer(with_rights("SELECT, INSERT, UPDATE, DELETE"), Item) as producer:
            assert put_item(producer, 2) > first

    def test_the_password_may_come_from_the_environment(self, location, monkeypatch):
        monkeypatch.setenv("MYSQL_PWD", PASSWORD)
        with open_store(location.replace(LOGIN, "dummy")) as store:
            assert store.read("absent") is None

    def test_a_file_too_large_for_a_packet_names_the_setting(self, store):
        with pytest.raises(corrie.StoreError, match="raise the server's max_allowed_packet"):
            store.swap("corrie/head", bytes(3 << 20), None)


def test_what_keeps_a_pipeline_from_its_database_is_one_line_with_the_cure(server):
    cures = {
        server.database_url(port=free_port()): "refused.*check the host and the port",
        server.database_url("absent"): "Unknown database.*CREATE DATABASE",
        server.database_url().replace(LOGIN, "dummy:s3cr"): "check the user, and the password",
        f"{new_user(server)}/app": "GRANT the user rights on it",
        f"{new_user(server, ['SELECT ON app.*'])}/app": "CREATE command denied.*GRANT that right",
        f"{server.database_url()}#metrics": "is a whole database",
        f"{server.database_url()}?sslmode=require": "no option 'sslmode'; there is lease, ssl_ca",
        f"{server.database_url()}?ssl-mode=on": "is one of disabled, preferred",
        f"{server.database_url()}?ssl_ca=/absent.pem": "cannot load the PEM file",
        # MariaDB has no TLS here, and MySQL a certificate of its own making.
        f"{server.database_url()}?ssl_mode=verify_identity": "ssl_mode= in the URL",
        server.database_url(""): "must name a database",
    }
    for url, cure in cures.items():
        with pytest.raises(corrie.CorrieError, match=cure) as caught:
            Pipeline([COUNT], database=url)
        assert "://127.0.0.1:" in str(caught.value)
        assert "s3cr" not in str(caught.value) and "\n" not in str(caught.value)


def test_the_documented_rights_are_enough(server, place):
    rights = "SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, LOCK TABLES"
    writer, reader = (new_user(server, [f"{it} ON {place.schema}.*"]) for it in (rights, "SELECT"))
    place.database = f"{writer}/{place.schema}"
    place.run(SUM, [{"k": 1, "x": 2}])
    place.run(SUM, [{"k": 1, "x": 0.5}])
    line = ["query", f"{reader}/{place.schema}", "S"]
    assert json.loads(CliRunner().invoke(main, line, catch_exceptions=False).output) == {"x": 2.5}


def test_an_idle_connection_that_the_server_dropped_is_no_outage(place, server):
    with place.open(COUNT, publish=None) as pipeline:
        ours = SESSIONS.format(place.schema)
        for session in run(server, ours):
            run(server, f"KILL {session['id']}")
        eventually(lambda: not run(server, ours))
        pipeline.add({"k": 1})
    assert (pipeline.metrics().failures, place.saved("R")) == (0, [{"k": 1, "n": 1}])


def test_a_save_that_changes_tables_halfway_is_still_all_or_nothing(place, monkeypatch):
    def chunk(x, start, end):
        return Chunk([{"k": 1, "x": x}], Advance("log", start, end))

    def crash(*_):
        raise DatabaseError("the power is cut")

    with place.open(COUNT, SUM) as pipeline:
        SourcePort(pipeline).add(chunk(2, None, "1"))
    # R is written and the position moved before S turns out to need a column of floats.
    with monkeypatch.context() as patch, pytest.raises(DatabaseError, match="power is cut"):
        patch.setattr(MysqlTransaction, "record_save", crash)
        with place.open(COUNT, SUM) as pipeline:
            SourcePort(pipeline).add(chunk(0.5, "1", "2"))
    assert (total(place), place.column("S", "x")) == (1, [2])
    assert place.query("SELECT position FROM corrie_positions") == [{"position": "1"}]
    with place.open(COUNT, SUM) as pipeline:
        SourcePort(pipeline).add(chunk(0.5, "1", "2"))
    assert (total(place), place.column("S", "x")) == (2, [2.5])


def test_writes_that_a_change_of_a_table_rolled_back_are_made_again(place):
    rollup = Rollup("R", by="k", time="t", every="1m", keep="2m", measures={"x": "sum(x)"})
    place.run(rollup, [{"k": 1, "t": T0, "x": 1}, {"k": 1, "t": T0 + 60_000, "x": 1}])
    with place.open(rollup) as pipeline:
        events = [{"k": 1, "t": T0 + it, "x": 0.5} for it in (60_000, 180_000)]
        submit = SourcePort(pipeline).submit
        assert [submit(Chunk(events), IdempotencyKey("a", 600)).result(60) for _ in "12"] == [1, 0]
    assert place.column("R_1m", "x") == [1.5, 0.5]


def test_a_set_up_that_was_cut_short_is_finished(place):
    place.run(COUNT, [], publish=None)
    place.query("DELETE FROM corrie_tables")
    place.query("DELETE FROM corrie_database")
    place.query("DROP TABLE corrie_rejects")
    place.run(COUNT, [{"k": 1}, {}])
    assert (total(place), len(place.reasons())) == (1, 1)


def test_a_table_is_not_taken_over_by_a_rollup_whose_name_differs_in_case(place):
    place.run(COUNT, [{"k": 1}], publish=None)
    place.query('RENAME TABLE "R" TO "r"')  # As a server with lower_case_table_names finds it.
    with pytest.raises(DatabaseError, match="already exists"):
        place.run(Rollup("r", by="k", measures={"x": "sum(x)"}), [{"k": 1, "x": 7}], publish=None)
    assert place.saved("r") == [{"k": 1, "n": 1}]


def test_text_stays_text_in_a_column_that_another_pipeline_has_made_one_of_times(place):
    times, texts = (Layout("R", {"x": kind}, (), None) for kind in ("time", "text"))
    with closing(open_database(place.database)) as database:
        with database.transaction() as transaction:
            transaction.ensure_table(times)
        with pytest.raises(DatabaseError, match="Incorrect datetime"), database.transaction() as it:
            it.put(texts, {"x": ["2024-03-01'),('2024-03-02"]})


def test_a_server_whose_transactions_are_read_only_is_waited_for(place):
    with closing(open_database(place.database)) as database:
        with database.snapshot():
            pass
        database._connection.execute("SET SESSION TRANSACTION READ ONLY")
        with pytest.raises(Unavailable, match="READ ONLY"), database.transaction() as transaction:
            transaction.record_save("writer", 1)


def test_a_column_widens_only_after_the_snapshots_that_are_open(place):
    place.run(SUM, [{"k": 1, "x": 2}])
    database = open_database(place.database, may_create=False)
    with place.open(SUM, publish=None, save_every=0.02) as pipeline:
        with database.snapshot() as snapshot:
            pipeline.add({"k": 1, "x": 0.5})
            eventually(lambda: pipeline.metrics().failures)
            assert list(snapshot.rows("S", ["x"], RowFilter())) == [{"x": (2,)}]
        database.close()
    assert place.saved("S") == [{"k": 1, "x": 2.5}]


def test_a_writer_that_freezes_in_a_save_holds_the_others_up_only_for_its_lease(tmp_path, server):
    place = MysqlPlace(tmp_path, server)
    frozen = open_database(f"{place.database}&lease=2")
    with place.open(COUNT) as other:
        saved, start = threading.Event(), time.monotonic()
        with pytest.raises(DatabaseError), frozen.transaction():
            other.add({"k": 1})
            other.flush(timeout=60)
            saved.set()
        assert saved.is_set() and time.monotonic() - start >= 2
    assert total(place) == 1


def test_keys_of_any_length_and_spelling_stay_apart(place):
    long = random.Random(1).randbytes(9000).hex()
    texts = [long, f"{long}!", "", " ", "e", "E", "é", "e ", "😀", "😁", "a\tb\n\\", "'?%s$1\""]
    for _ in range(2):
        place.run(COUNT, [{"k": text} for text in texts])
    assert place.rows("R") == [{"k": text, "n": 2} for text in sorted(texts)]
    assert query(place.database, "R", where={"k": "e"})["n"].to_pylist() == [2]
    with place.open(COUNT) as pipeline:
        port = SourcePort(pipeline)
        for text in texts:
            assert port.submit(Chunk([{"k": "z"}]), IdempotencyKey(text, 600)).result(60)
        assert port.acquire(texts) == dict.fromkeys(texts, (1, None))


def test_a_key_is_stored_as_documented(place):
    place.run(
        Rollup("R", by=["a", "b", "c"], measures={"n": "count()"}), [{"a": "é", "b": 7, "c": True}]
    )
    assert place.query('SELECT hex(_key) AS digest FROM "R"') == [
        {"digest": "9B53C2D27DF39DAFBB0F920D83421371"}
    ]


def test_a_save_may_be_larger_than_a_packet_and_a_key_wider_than_an_index(place):
    key = {f"k{i}": ["😀" * 500, -(2**63) + 1, True][i % 3] for i in range(20)}
    rollup = Rollup("R", by=["z", *key], time="t", every="1m", measures={"n": "count()"})
    for _ in range(2):
        place.run(rollup, [{**key, "z": z, "t": T0} for z in range(400)], publish=None)
    assert place.query('SELECT count(*) AS c, min(n) AS n FROM "R_1m"') == [{"c": 400, "n": 2}]


def test_columns_have_the_types_that_a_sql_client_expects_and_widen_in_place(place):
    def types():
        rows = place.query('SHOW COLUMNS FROM "R_1m"')
        return {it["Field"]: it["Type"].split("(")[0] for it in rows if it["Field"][0] != "_"}

    measures = {"total": "sum(x)", "price": "sum(p)", "no": "last(z)"}
    rollup = Rollup(
        "R", by=["user", "k"], time="t", every="1m", measures=measures, types={"p": "decimal"}
    )
    place.run(rollup, [{"user": True, "k": 7, "t": T0, "x": 2, "p": 2}])
    assert types() == {
        "user": "tinyint",
        "k": "bigint",
        "bucket": "datetime",
        "total": "bigint",
        "price": "decimal",
        "no": "longtext",
    }
    place.run(rollup, [{"user": False, "k": 7, "t": T0, "x": 0.5, "p": 0.5}])
    rows = place.rows("R_1m")
    assert [(row["total"], row["price"]) for row in rows] == [(0.5, Decimal("0.5")), (2, 2)]


@pytest.mark.parametrize(
    ("kind", "value"), [("time", "2024-03-01T12:00:00.000000Z"), ("decimal", "10.5")]
)
def test_values_keep_their_form_in_a_column_that_becomes_text(place, kind, value):
    with closing(open_database(place.database)) as database:
        for wanted, it in [(kind, value), ("text", 3.0)]:
            layout = Layout("R", {"x": wanted}, (), None)
            with database.transaction() as transaction:
                transaction.ensure_table(layout)
                transaction.put(layout, {"x": [it]})
    assert place.saved("R") == [{"x": value}, {"x": "3.0"}]


def test_the_largest_numbers_stop_no_save(place):
    place.run(SUM, [{"k": 1, "x": 1.7e308}, {"k": 2, "x": 5e-324}, *[{"k": 3, "x": 1.7e308}] * 2])
    assert place.column("S", "x") == [1.7e308, 5e-324, None]


def test_the_longest_names_and_reserved_words_fit(place):
    measures = {"é" * 63: "count()", "select": "max(key)", 'a`b"%s?': "min(key)"}
    rollup = Rollup("R" * 48, by="key", time="t", every="1m", last="1000m", measures=measures)
    for _ in range(2):
        place.run(rollup, [{"key": 5, "t": T0}])
    assert [*place.saved(f"{rollup.name}_last_1000m")[0].values()] == [5, 2, 5, 5]


def test_collect_goes_on_where_it_stopped_with_the_store_in_the_same_database(place, server):
    collect(place, STORED_CALLS)
    check_opens_whole_and_goes_on(place)
    with Pipeline([COUNT], database=place.database, publish=f"{place.database}#m") as pipeline:
        pipeline.add({"k": 1})
    assert corrie.Consumer(f"{place.database}#m", follow=False).state["R"][1].n == 1
