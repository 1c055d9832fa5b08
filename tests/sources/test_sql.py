import json
import sqlite3
import subprocess
import sys
from functools import partial

import pytest
from click.testing import CliRunner

import corrie
from corrie.cli import main
from corrie.sources.sql import query as sql
from corrie.testing.helpers import eventually


@pytest.fixture
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sql, "BATCH_ROWS", 2)
    connection = sqlite3.connect("shop.db", isolation_level=None)
    connection.execute("CREATE TABLE t (id, value)")
    yield connection
    connection.close()


def fill(database, *values):
    database.execute("DELETE FROM t")
    database.executemany("INSERT INTO t VALUES (?, ?)", enumerate(values))


def publish(*flags, query="SELECT * FROM t; ", url="shop.db", exit_code=0):
    line = ["publish", "store", url, "--sql", query, "--type", "T", "--key", "id", *flags]
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def values():
    lines = CliRunner().invoke(main, ["dump", "store", "T"]).stdout.splitlines()
    return [json.loads(line)["value"] for line in lines]


@pytest.mark.parametrize(
    "column", [[None, None, None, 2**62], [1, 2, 3, 4.5], ["007", "", None], [None]]
)
def test_a_column_is_judged_by_all_of_its_values(database, column):
    fill(database, *column)
    first = publish().stdout
    assert values() == column
    assert publish(query="SELECT * FROM t ORDER BY id DESC -- the same").stdout == first


@pytest.mark.parametrize("ending", ["; -- all; of it", ";\n/* done */\n", " /* ; */ ; -- done"])
def test_a_comment_may_follow_the_semicolon(database, ending):
    fill(database, "a")
    publish(query=f"SELECT id, value || ';' AS value FROM t{ending}")
    assert values() == ["a;"]


def test_the_stored_type_takes_later_values(database, tmp_path):
    (tmp_path / "schema").write_text("T @PrimaryKey(id) { long id; boolean value; }")
    for column in ([1, 0, None], [None]):
        fill(database, *column)
        publish("--schema", "schema")
        assert values() == [it if it is None else bool(it) for it in column]
    fill(database, 1, 2)
    assert "2 is neither 0 nor 1" in publish(exit_code=1).stderr


def test_a_query_can_update_and_delete(database):
    fill(database, "a", "b", "c")
    publish()
    publish("--update", query="SELECT 1 AS id, 'B' AS value")
    publish("--delete", query="SELECT id FROM t WHERE value = 'a'")
    assert values() == ["B", "c"]


def test_each_spelling_of_the_path_works(database, tmp_path):
    fill(database, 1)
    urls = ["sqlite:///shop.db", f"sqlite:///{tmp_path}/shop.db", f"sqlite://{tmp_path}/shop.db"]
    assert len({publish(url=url).stdout for url in urls}) == 1


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM t WHERE 0", "--allow-empty"),
        ("SELECT * FROM absent", "cannot query shop.db: no such table: absent"),
        ("DELETE FROM t", "readonly"),
        ("SELECT * FROM t; SELECT 1", "one statement"),
        ("SELECT id, iif(id = 4, 'x', 1) AS value FROM t", "value holds both integer and text"),
        ("SELECT id, iif(id = 4, 0.5, 9007199254740993) AS value FROM t", "value does not fit"),
        ("SELECT id, iif(id = 4, abs(-9223372036854775804 - id), 0) value FROM t", "overflow"),
        ("SELECT id FROM t", "lacks the column 'value'"),
    ],
)
def test_a_query_that_fails_publishes_nothing(database, query, message):
    fill(database, *range(5))
    publish()
    assert message in publish(query=query, exit_code=1).stderr
    assert values() == [0, 1, 2, 3, 4]
    assert database.execute("SELECT count(*) FROM t").fetchone() == (5,)


def test_a_mistake_makes_no_store_and_shows_no_password(database, tmp_path):
    assert "no such file" in publish(url="shpo.db", exit_code=1).stderr
    for url in ("mysql://u:s3cret@host/db", "host=db password=s3cret"):
        assert "s3cret" not in publish(url=url, exit_code=1).stderr
    line = ["publish", "store", "postgresql://u:s3cret@host/db", "--type", "T"]
    result = CliRunner().invoke(main, line)
    assert "add --sql" in result.stderr and "s3cret" not in result.stderr
    publish("--every", "0s", exit_code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["shop.db"]


def test_every_publishes_each_change_and_outlasts_a_failed_round(database):
    fill(database, "a")
    line = [sys.executable, "-m", "corrie", "publish", "store", "shop.db", "--every", "0.02s"]
    line += ["--sql", "SELECT * FROM t", "--type", "T", "--key", "id"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        try:
            first = int(job.stdout.readline())
            fill(database)
            eventually(lambda: "this round failed" in job.stderr.readline())
            assert values() == ["a"]
            fill(database, "b")
            assert int(job.stdout.readline()) > first
            assert values() == ["b"]
        finally:
            job.terminate()
        assert job.stdout.read() == ""
    assert job.returncode == 0


def test_consumers_learn_that_a_refresher_cannot_run_its_query(database, monkeypatch):
    def two_rounds(publish_again, seconds):
        with corrie.Consumer("store", follow=False) as consumer:
            database.execute("ALTER TABLE t RENAME TO gone")
            with pytest.raises(corrie.DataError, match="no such table"):
                publish_again()
            eventually(lambda: consumer.status().producer == "failing")
            database.execute("ALTER TABLE gone RENAME TO t")
            publish_again()
            eventually(lambda: consumer.status().producer == "alive")

    monkeypatch.setattr("corrie.cli.commands.publish.repeat", two_rounds)
    quick = partial(corrie.Producer, heartbeat=0.05)
    monkeypatch.setattr("corrie.cli.commands.publish.Producer", quick)
    fill(database, "a")
    publish("--every", "1s")
    assert len(corrie.log("store")) == 1
