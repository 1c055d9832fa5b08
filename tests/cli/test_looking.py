import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import timedelta

import pytest
from click.testing import CliRunner

import corrie
from corrie import tools
from corrie.cli import main
from tests.terminals import shows


@pytest.fixture
def versions(publish):
    files = ["id,name\n1,one\n2,two\n", "id,name\n1,un\n2,two\n", "id,name\n1,un\n3,=1+1\n"]
    return [publish(text).stdout.strip() for text in files]


def documents(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_diff_prints_each_change_by_key_and_field(run, versions):
    result = run(f"diff store {versions[0]} latest")
    assert result.stdout.splitlines() == [
        "~ T 1",
        '    name: "one" -> "un"',
        '- T 2 {"id":2,"name":"two"}',
        '+ T 3 {"id":3,"name":"=1+1"}',
    ]
    assert result.stderr == "1 added, 1 modified, 1 removed\n"
    [change] = documents(run("diff store latest~2 latest~1 --json"))
    assert change["fields"] == [{"path": "name", "old": "one", "new": "un"}]
    assert [change["kind"] for change in documents(run("diff store --json"))] == [
        "removed",
        "added",
    ]


def test_diff_compares_two_stores(run, versions):
    run("publish other data.csv --type T --key id")
    assert run("diff store --other other").stderr == "no difference\n"
    assert len(documents(run("diff store latest~1 --other other --json"))) == 2
    assert "use --other" in run("diff store other", 2).stderr


def test_history_follows_one_record_and_gives_versions_as_text(run, versions):
    found = documents(run("history store T 2 --json"))
    assert [(it["version"], it["kind"]) for it in found] == [
        (versions[2], "removed"),
        (versions[0], "added"),
    ]
    assert 'name: "one" -> "un"' in run("history store T 1").stdout
    assert len(documents(run("history store T 1 --version latest~2 --json"))) == 1
    assert "none of the 3 versions" in run("history store T 9", 1).stderr


def test_sql_reads_any_version(versions, tmp_path):
    def sql(*arguments):
        line = [sys.executable, "-m", "corrie", "sql", "store", *arguments]
        return subprocess.check_output(line, cwd=tmp_path, text=True)

    assert sql("SELECT sum(id) AS n FROM T", "--version", "latest~1") == '{"n":3}\n'
    assert sql("SELECT name, name FROM T WHERE id = 3", "--format", "csv") == (
        "name,name_\n'=1+1,'=1+1\n"
    )


def test_a_version_may_be_named_wherever_one_is_taken(run, versions):
    assert json.loads(run("get --version latest~2 store T 1").stdout)["name"] == "one"
    run("pin store latest~2")
    assert json.loads(run("get store T 1 --version latest").stdout)["name"] == "un"


def test_csv_is_safe_in_a_spreadsheet_unless_raw(run, publish):
    texts = ["=A1", "+1 555", "-x", "@sum", " =A1", "-5", "a=b"]
    publish("id,n,text\n" + "".join(f'{i},-1,"{text}"\n' for i, text in enumerate(texts)))

    def column(flags):
        rows = csv.DictReader(io.StringIO(run(f"dump store T --format csv {flags}").stdout))
        return [row["text"] for row in rows if row["n"] == "-1"]

    assert column("") == [*(f"'{text}" for text in texts[:5]), "-5", "a=b"]
    assert column("--raw") == texts


def test_info_gives_bytes_by_field_and_schema_gives_classes(run, versions):
    fields = json.loads(run("info store --json").stdout)["types"]["T"]["fields"]
    assert list(fields) == ["id", "name"] and all(fields.values())
    assert "  .name" in run("info store").stdout
    assert "class T:\n    id: int\n    name: str\n" in run("schema store --python").stdout


@pytest.mark.parametrize("line", ["info store", "diff store", "get store T 1"])
def test_a_terminal_gets_colour_and_a_pipe_none(run, versions, tmp_path, line):
    reader, writer = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    command = [sys.executable, "-m", "corrie", *line.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, stdout=writer, stderr=writer, check=True)
    assert shows(reader, b"\x1b[3")
    os.close(reader), os.close(writer)
    assert "\x1b" not in run(line).output


def query(text):
    return CliRunner().invoke(main, ["sql", "store", text], catch_exceptions=False)


def test_sql_spells_nested_values_as_dump_does(run):
    @dataclass(frozen=True)
    class Place:
        name: str

    @dataclass
    class Trip:
        length: timedelta
        stays: dict[Place, timedelta]

    with corrie.Producer("store", Trip) as producer:
        producer.publish([Trip(timedelta(seconds=-1.5), {Place("Oslo"): timedelta(days=2)})])
    assert query("FROM Trip").stdout == run("dump store Trip").stdout
    assert documents(query("SELECT [TIME '12:00'] AS t, {'n': 1::HUGEINT} AS s")) == [
        {"t": ["12:00:00"], "s": {"n": 1}}
    ]


def test_sql_names_a_column_that_cannot_be_printed(versions):
    result = query("SELECT 'infinity'::DATE AS until")
    assert result.exit_code == 1 and "'until'" in result.stderr


def test_history_does_not_take_version_zero_for_the_latest(run, versions):
    assert "no version 0" in run("history store T 1 --version 0", 1).stderr


def test_a_time_that_log_prints_names_its_version(run, versions):
    newest = run("log store --limit 1").stdout
    time = re.search(r"\S+ \S+ UTC", newest)[0]
    assert tools.find_version("store", time) == int(versions[-1])
