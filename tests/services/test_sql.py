"""Publishing from PostgreSQL."""

import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from click.testing import CliRunner

import corrie
from corrie.cli import main
from corrie.sources.sql.query import BATCH_ROWS, open_query
from tests.services.servers import Postgres
from tests.services.suites import with_wrong_password
from tests.store.relay import Relay
from tests.store.remote import assert_keeps_secret

SERVER = Postgres
ID = uuid.UUID(int=2**127 + 2**100 + 5)


@pytest.fixture
def publish(server, tmp_path):
    def publish(query, url=None, exit_code=0, flags=()):
        line = ["publish", str(tmp_path / "store"), url or server.database_url(), "--sql", query]
        result = CliRunner().invoke(main, [*line, "--type", "T", "--key", "id", *flags])
        assert result.exit_code == exit_code, result.output
        assert "s3cr" not in result.output
        return result

    return publish


def rows(tmp_path):
    table = corrie.Consumer(tmp_path / "store", follow=False).state["T"]
    return [corrie.to_dict(table[key]) for key in sorted(table)]


def test_each_type_comes_as_itself_or_as_text(server, publish, tmp_path):
    with server.client() as client:
        client.execute("CREATE TYPE mood AS ENUM ('calm')")
    cases = {
        "true": True,
        "-2::int2": -2,
        "4611686018427387905": 2**62 + 1,
        "0.5::float4": 0.5,
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "'50% é'": "50% é",
        "'\\x00ff'::bytea": b"\x00\xff",
        "1.50::numeric": Decimal("1.50"),
        "1e40 + 0.001": Decimal("1" + "0" * 40 + ".001"),
        "date '2024-02-29'": date(2024, 2, 29),
        "timestamp '2024-01-01 12:00:00.000001'": datetime(2024, 1, 1, 12, 0, 0, 1),
        "timestamptz '2024-01-01 12:00+02'": datetime(2024, 1, 1, 10, tzinfo=UTC),
        "interval '1 year 1 month 1 second'": timedelta(days=395, seconds=1),
        f"'{ID}'::uuid": ID,
        f"array['{ID}'::uuid]": [ID],
        "array[1, 2]": [1, 2],
        "array[1.10]": [Decimal("1.10")],
        "array['a', 'b']": ["a", "b"],
        """'{"a": [1]}'::jsonb""": {"a": [1]},
        """array['5'::json, '"5"']""": [5, "5"],
        "array[1, null]": [1, None],
        "(-2147483648)::int4": -(2**31),
        "time '12:00:00.5'": time(12, 0, 0, 500_000),
        "time '24:00'": time.max,
        "timetz '12:00+02'": time(12, tzinfo=timezone(timedelta(hours=2))),
        "array[timetz '24:00-03:30']": [time.max.replace(tzinfo=timezone(timedelta(hours=-3.5)))],
        "date 'infinity'": date.max,
        "array[date '-infinity', '2024-01-01']": [date.min, date(2024, 1, 1)],
        "timestamp 'infinity'": datetime.max,
        "timestamp '-infinity'": datetime.min,
        "timestamptz 'infinity'": datetime.max.replace(tzinfo=UTC),
        "timestamptz '-infinity'": datetime.min.replace(tzinfo=UTC),
        "inet '10.0.0.1'": "10.0.0.1",
        "int4range(1, 3)": "[1,3)",
        "'calm'::mood": "calm",
    }
    columns = ", ".join(f"CASE WHEN id = 2 THEN {it} END AS c{n}" for n, it in enumerate(cases))
    query = f"SELECT id, {columns} FROM generate_series(1, 2) id -- nulls first"
    assert publish(query).stdout == publish(query).stdout
    nulls, found = (list(row.values())[1:] for row in rows(tmp_path))
    assert nulls == [None] * len(cases)
    assert list(map(repr, found)) == list(map(repr, cases.values()))


@pytest.mark.parametrize("flags", [[], ["--alter"]])
def test_json_and_times_that_are_stored_as_text_stay_as_they_are(publish, flags):
    values = ["""'{"a": 1.50}'::jsonb""", "timetz '12:00:00.5+02'", "array[time '24:00']"]
    query = "SELECT 1 AS id, {} AS a, {} AS b, {} AS c".format
    version = publish(query(*map("{}::{}".format, values, ["text", "text", "text[]"]))).stdout
    assert publish(query(*values), flags=flags).stdout == version


def test_an_integer_becomes_a_bigint_with_alter(publish, tmp_path):
    publish("SELECT 1 AS id, 5 AS n")
    query = "SELECT 2 AS id, 5000000000 AS n"
    assert "--alter" in publish(query, exit_code=1, flags=["--update"]).stderr
    publish(query, flags=["--update", "--alter"])
    assert rows(tmp_path) == [{"id": 1, "n": 5}, {"id": 2, "n": 5_000_000_000}]


def test_rows_are_fetched_as_they_are_read(server):
    with Relay(server.port) as relay:
        query = "SELECT generate_series(1, 1000000000) AS id"
        with open_query(server.database_url(port=relay.port), query) as source:
            assert source.read().read_next_batch().num_rows == BATCH_ROWS
        assert relay.received_bytes < 100 * BATCH_ROWS


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT id + 0 / (25000 - id) AS id FROM generate_series(1, 30000) id", "by zero"),
        ("SELECT date '0044-03-15 BC' AS id", "id does not fit date32"),
        ("SELECT '[1e-400]'::jsonb AS id", "would lose digits"),
        ("SELECT id FROM absent", 'relation "absent" does not exist'),
        ("SELECT nextval('ids')::int AS id", "read-only"),
        ("SELECT 1 AS id WHERE false", "--allow-empty"),
    ],
)
def test_a_query_that_fails_publishes_nothing(server, publish, tmp_path, query, message):
    with server.client() as client:
        client.execute("CREATE SEQUENCE IF NOT EXISTS ids")
    publish("SELECT 0 AS id")
    stderr = publish(query, exit_code=1).stderr
    assert message in stderr and "DECLARE" not in stderr
    assert rows(tmp_path) == [{"id": 0}]


def test_a_slow_query_times_out(server, publish):
    url = f"{server.database_url()}?timeout=0.3"
    assert "silent for 0.3 s" in publish("SELECT 1 id FROM pg_sleep(2)", url, exit_code=1).stderr


def test_a_wrong_password_shows_nowhere_and_makes_no_store(server, publish, tmp_path, caplog):
    url = with_wrong_password(server.database_url())
    assert "authentication failed" in publish("SELECT 1", url, exit_code=1).stderr
    assert not (tmp_path / "store").exists()
    with pytest.raises(corrie.DataError) as caught, open_query(url, "SELECT 1"):
        pass
    assert_keeps_secret(caplog, caught.value)


@pytest.mark.parametrize("ending", [";", " ;\n", "; -- all; of it"])
def test_a_query_may_end_in_a_semicolon(publish, tmp_path, ending):
    publish(f"SELECT 1 AS id{ending}")
    assert list(corrie.Consumer(tmp_path / "store", follow=False).state["T"]) == [1]


@pytest.mark.parametrize("style", ["German", "SQL, DMY", "Postgres, DMY"])
def test_values_do_not_depend_on_the_settings_of_the_session(server, publish, tmp_path, style):
    settings = {
        "DateStyle": f"'{style}'",
        "TimeZone": "'Asia/Tokyo'",
        "IntervalStyle": "sql_standard",
        "extra_float_digits": "-5",
        "bytea_output": "escape",
        "client_encoding": "LATIN1",
    }
    cases = {
        "timestamptz '2024-03-04 10:00Z'": datetime(2024, 3, 4, 10, tzinfo=UTC),
        "date '04/03/2024'": date(2024, 3, 4),
        "daterange('2024-03-04', '2024-03-05')": "[2024-03-04,2024-03-05)",
        "interval '1 day 1 second'": timedelta(days=1, seconds=1),
        "0.1::float8 + 0.2": 0.1 + 0.2,
        "to_json('a'::bytea)": "\\x61",
        "chr(8364)": "€",
    }
    name = f"styled_{uuid.uuid4().hex}"
    with server.client() as client:
        client.execute(f"CREATE DATABASE {name}")
        for setting, value in settings.items():
            client.execute(f"ALTER DATABASE {name} SET {setting} = {value}")
    columns = ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(cases))
    publish(f"SELECT 1 AS id, {columns}", server.database_url(name))
    assert list(rows(tmp_path)[0].values()) == [1, *cases.values()]
