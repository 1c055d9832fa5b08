"""All that is tested of rollups in SQLite, and what only a server can do."""

import random
import time

import pytest

import corrie
from corrie.stream import DatabaseError, Pipeline, Records, Rollup
from corrie.stream.model.partials import Chunk
from corrie.stream.source_port import SourcePort
from tests.services.postgres_places import PostgresPlace
from tests.services.rollup_suite import *  # noqa: F403
from tests.services.servers import Postgres, free_port
from tests.stored.collecting import check_opens_whole_and_goes_on
from tests.stored.test_stored import release  # noqa: F401
from tests.stream.test_against_duckdb import *  # noqa: F403
from tests.stream.test_decimals_and_weights import *  # noqa: F403
from tests.stream.test_expressions import *  # noqa: F403
from tests.stream.test_measures import *  # noqa: F403
from tests.stream.test_pipeline import *  # noqa: F403
from tests.stream.test_pipeline import COUNT, eventually, keys, total
from tests.stream.test_querying import *  # noqa: F403
from tests.stream.test_replacing import *  # noqa: F403
from tests.stream.test_several_pipelines import *  # noqa: F403
from tests.stream.test_time_and_size import *  # noqa: F403
from tests.stream.test_windows import *  # noqa: F403

SERVER = Postgres


@pytest.fixture
def place(tmp_path, server, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.postgres._LOCK_MILLISECONDS", 100)
    return PostgresPlace(tmp_path, server)


def test_a_server_that_is_not_there_is_named_at_once(server):
    url = server.database_url(port=free_port())
    with pytest.raises(DatabaseError, match=r"postgresql://127.0.0.1:\d+/postgres: .*refused"):
        Pipeline([COUNT], database=url)


def test_a_role_without_rights_is_told_which_it_needs(server):
    with server.client() as connection:
        connection.execute("CREATE ROLE guest LOGIN PASSWORD 'dummy'")
    with pytest.raises(DatabaseError, match="denied for schema public; the role needs a schema"):
        Pipeline([COUNT], database=f"postgresql://guest:dummy@127.0.0.1:{server.port}/template1")


def test_a_database_that_cannot_hold_all_text_is_refused_at_the_start(server):
    with server.client() as connection:
        connection.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(DatabaseError, match="has the encoding LATIN1"):
        Pipeline([COUNT], database=server.database_url("latin"))


@pytest.mark.parametrize("own_saves", [0, 2])
def test_the_dataset_follows_a_database_that_loses_saves_while_it_runs(place, caplog, own_saves):
    def save(*numbers):
        for number in numbers:
            assert SourcePort(pipeline).submit(Chunk([{"k": number}])).result(20)

    place.run(COUNT, [{"k": 1}])
    with place.open(COUNT, publish_every="1h") as pipeline:
        for _ in range(own_saves):
            save(1)
            pipeline.flush()
        with place.restored_afterwards():
            save(2)
            pipeline.flush()
        save(3, 4)
        pipeline.flush()
        assert place.column("R", "k") == [1, 3, 4]
    assert "has lost saves" in caplog.text


def test_a_table_that_was_never_analysed_is_not_read_whole_for_a_few_rows(place):
    def rows_scanned():
        others = "SELECT pid FROM pg_stat_activity WHERE application_name = 'corrie'"
        eventually(lambda: not place.query(others))
        query = "SELECT seq_tup_read FROM pg_stat_user_tables WHERE relid = '\"R\"'::regclass"
        return place.query(query)

    place.run(COUNT, keys(0, 1))
    place.query('ALTER TABLE "R" SET (autovacuum_enabled = off)')
    place.run(COUNT, keys(0, 5000))
    before = rows_scanned()
    place.run(COUNT, keys(0, 1), publish=None)
    place.run(COUNT, [])
    assert rows_scanned() == before and total(place) == 5002


def between_statements(connection):
    pass


def amid_rows(connection):
    connection.pgconn.exec_(b"COPY corrie_rejects FROM STDIN")


def amid_a_statement(connection):
    connection.pgconn.enter_pipeline_mode()
    connection.pgconn.send_query_params(b"SELECT 1", None)
    connection.pgconn.flush()


@pytest.mark.parametrize(
    ("freeze", "options", "seconds"),
    [
        (between_statements, "lease=2", 2),
        (amid_rows, "lease=2", 2),
        (amid_a_statement, "lease=2&timeout=4", 4),
    ],
)
def test_a_writer_that_freezes_in_a_save_holds_the_others_up_only_for_a_while(
    tmp_path, server, monkeypatch, freeze, options, seconds
):
    monkeypatch.setattr("corrie.stream.databases.postgres._LOCK_MILLISECONDS", 100)
    place = PostgresPlace(tmp_path, server, options)
    with place.open(COUNT, publish=None) as frozen, place.open(COUNT) as other:
        database, start, waited = frozen._core._database, time.monotonic(), []
        with pytest.raises(DatabaseError), database.transaction():
            freeze(database._connection)
            other.add({"k": 1})
            other.flush(timeout=20)
            waited.append(time.monotonic() - start)
        # Outside, since the transaction makes a DatabaseError of the flush's timeout too.
        assert waited and waited[0] >= seconds
        frozen.add({"k": 1})
        frozen.flush()
        other.add({"k": 1})
    assert total(place) == 3


def test_a_slow_backup_is_not_taken_for_a_frozen_writer(tmp_path, server, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.postgres._LOCK_MILLISECONDS", 100)
    place = PostgresPlace(tmp_path, server, "lease=2")
    query = "COPY (SELECT lpad('', 999), generate_series(1, 50000) FROM corrie_database) TO STDOUT"
    with (
        place.open(COUNT) as pipeline,
        place.session() as backup,
        backup.cursor().copy(query) as copy,
    ):
        with place.locked(pipeline):
            pipeline.add({"k": 1})
            with pytest.raises(corrie.WaitTimeout):
                pipeline.flush(timeout=3.5)
        assert sum(1 for _ in copy) == 50_000
    assert total(place) == 1


def test_wide_rows_are_saved_whole_in_statements_that_a_slow_link_carries_within_the_lease(place):
    events = [{"k": str(i).zfill(10_000)} for i in range(350)]
    place.run(COUNT, events, save_every="1h")
    # A row's cmin numbers the statement that wrote it.
    sizes = place.query('SELECT sum(length(k)) AS size FROM "R" GROUP BY cmin::text')
    assert max(row["size"] for row in sizes) <= 1 << 20
    assert sorted(place.column("R", "k")) == [event["k"] for event in events]


def test_a_key_too_long_for_an_index_and_odd_text_are_merged_like_any(place):
    texts = [
        random.Random(1).randbytes(9000).hex(),
        "",
        "\\N",
        "a\tb\n\\",
        "'?%s$1\"",
        "é😀",
        "null",
    ]
    for _ in range(2):
        place.run(COUNT, [{"k": text} for text in texts])
    assert place.rows("R") == [{"k": text, "n": 2} for text in sorted(texts)]


def test_columns_have_the_types_that_a_sql_client_expects_and_widen_in_place(place):
    def types():
        query = "SELECT column_name, data_type FROM information_schema.columns "
        rows = place.query(f"{query} WHERE table_schema = '{place.schema}' AND table_name = 'R_1m'")
        return {row["column_name"]: row["data_type"] for row in rows if row["column_name"][0] > "_"}

    measures = {"total": "sum(x)", "bins": "histogram(x, [1])", "never": "last(absent)"}
    rollup = Rollup("R", by=["user", "k"], time="t", every="1m", measures=measures)
    now = time.time() * 1000
    place.run(rollup, [{"user": True, "k": 7, "t": now, "x": 2}])
    assert types() == {
        "user": "boolean",
        "k": "bigint",
        "bucket": "timestamp with time zone",
        "total": "bigint",
        "bins": "json",
        "never": "text",
    }
    place.run(rollup, [{"user": False, "k": 7, "t": now, "x": 0.5}])
    assert types()["total"] == "double precision" and place.column("R_1m", "total") == [0.5, 2]


def test_a_name_that_postgresql_would_cut_short_is_refused(place):
    with pytest.raises(DatabaseError, match="names of up to 63 bytes; shorten éé"):
        place.open(Records("R", fields={"é" * 40: "k"}))


def test_the_database_and_the_store_may_be_one_server(server):
    url, store = server.database_url(), server.url("metrics")
    with Pipeline([COUNT], database=url, publish=store) as pipeline:
        pipeline.add({"k": 1})
    with corrie.Consumer(store, follow=False) as consumer:
        assert consumer.state["R"][1].n == 1


def test_what_a_release_stored_opens_whole_and_counts_on(server, release):  # noqa: F811
    place = PostgresPlace(release / "postgresql", server)
    place.query((place.folder / "rollups.sql").read_text().replace("stored_rollups", place.schema))
    check_opens_whole_and_goes_on(place)


def test_columns_may_have_the_names_of_system_columns(place):
    measures = {"xmin": "min(x)", "xmax": "max(x)", "cmax": "count()", "tableoid": "sum(x)"}
    rollup = Rollup("R", by="ctid", measures=measures)
    kept = Records("Kept", fields=["ctid"], time="cmin", keep="1d")
    for x in (2, 0.5):
        with place.open(rollup, kept) as pipeline:
            pipeline.add({"ctid": "a", "x": x, "cmin": 1_700_000_000_000})
    row = {"ctid": "a", "xmin": 0.5, "xmax": 2, "cmax": 2, "tableoid": 2.5}
    assert place.published("R") == [row]
    assert place.query('SELECT _xmin, _xmax FROM "R"') == [{"_xmin": 0.5, "_xmax": 2}]
    assert place.query('SELECT _ctid FROM "Kept"') == [{"_ctid": "a"}] * 2


@pytest.mark.parametrize("count", [31, 32, 40])
def test_a_key_may_have_more_columns_than_an_index(place, count):
    key = {f"k{i}": ["a", 1, True][i % 3] for i in range(count - 1)}
    rollup = Rollup("R", by=[*key, "z"], time="t", every="1m", last="2m", measures={"n": "count()"})
    for last_parts in ("ab", "b"):
        events = [{**key, "z": z, "t": 1_700_000_000_000} for z in last_parts]
        place.run(rollup, events, publish=None)
    for table in ("R_1m", "R_last_2m"):
        assert sorted((row["z"], row["n"]) for row in place.saved(table)) == [("a", 1), ("b", 2)]


def test_a_server_that_is_too_old_is_refused_with_both_versions(place, monkeypatch):
    monkeypatch.setattr("corrie.stream.databases.postgres._LEAST_VERSION", 99)
    with pytest.raises(DatabaseError, match=r"runs PostgreSQL \d+.* needs 99 or later"):
        place.open(COUNT)
