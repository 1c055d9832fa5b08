"""Logs, several files, the lines in messages, and dumps that are published back."""

import json
import os
import pty
import sys
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest

import corrie
from corrie.cli import progress
from corrie.sources.files import lines
from tests.terminals import shows


def test_an_access_log_keeps_each_offset(run, publish, dump):
    publish(
        '::1 - ann [10/Oct/2024:13:55:36 -0700] "GET /a?b HTTP/1.1" 200 - "-" "x \\"y\\""\n'
        '::2 - - [10/Dec/2024:13:55:36 -0800] "-" 408 7\n',
        "--key client",
        "access.log",
    )
    one, two = dump()
    assert (one["time"], two["time"]) == ("2024-10-10T13:55:36-07:00", "2024-12-10T13:55:36-08:00")
    assert (one["path"], one["bytes"], one["user_agent"]) == ("/a?b", None, 'x "y"')
    assert (two["method"], two["status"], two["user"]) == (None, 408, None)
    assert "DateTime time" in run("schema store").stdout


@pytest.mark.parametrize(
    ("further", "columns"),
    [
        ("0.25", {"extra1": 0.25}),
        ('"a \\"b" 0.25 .', {"extra1": 'a "b', "extra2": 0.25, "extra3": "."}),
        ('rt=0.25 uct="0.5" urt=-', {"rt": 0.25, "uct": 0.5, "urt": None}),
        (
            "[a b] [] 1, 2 : 3 4",
            {"extra1": "a b", "extra2": None, "extra3": "1, 2 : 3", "extra4": 4},
        ),
        ('status=up "open', {"extra1": "up", "extra2": '"open'}),
    ],
)
def test_further_fields_of_an_access_log_are_columns(publish, dump, further, columns):
    line = f'::1 - - [10/Oct/2024:13:55:36 +0000] "GET / HTTP/1.1" 200 5 "-" "curl" {further}\n'
    publish(line, "--key client", "access.log")
    [record] = dump()
    assert record["status"] == 200 and dict(list(record.items())[11:]) == columns


def test_the_manuals_config_gives_percentiles_of_an_access_log(run):
    page = (Path(__file__).parents[2] / "docs/logs.md").read_text()
    Path("c.toml").write_text(page.partition("```toml")[2].partition("```")[0])
    line = '::1 - - [10/Oct/2024:13:55:36 +0000] "GET /a/7?b HTTP/1.1" 502 5 "-" "curl" rt=0.025\n'
    Path("access.log").write_text(line)
    run("collect c.toml access.log")
    row = json.loads(run("get metrics Endpoint_last_5m /a/{id}").stdout)
    assert row == {"endpoint": "/a/{id}", "calls": 1, "errors": 1, "p99_ms": 25}


def test_collect_names_a_column_that_a_file_lacks_once(run):
    Path("c.toml").write_text(
        'database = "r.db"\n[rollups.R]\nby = ["path"]\nmeasures = { s = "sum(secs)" }'
    )
    Path("a.csv").write_text("Path,seconds\n/,1\n")
    warning = run("collect c.toml a.csv").stderr
    assert "a.csv has no column 'secs'," in warning and "'seconds'" in warning
    Path("a.csv").write_text("Path,seconds\n/,1\n/,2\n")
    Path("b.csv").write_text("path,Secs\n/,1\n")
    assert "no column" not in run("collect c.toml a.csv b.csv").stderr


def test_logfmt_has_a_column_for_each_key(publish, dump):
    data = 'id=1 msg="a \\"b\\"" ms=2.5\nid=2 slow\n'
    assert "line 3 ('oops')" in publish(data + "oops\n", name="app.log", exit_code=1).stderr
    publish(data, name="app.log")
    assert dump() == [
        {"id": 1, "msg": 'a "b"', "ms": 2.5, "slow": None},
        {"id": 2, "msg": None, "ms": None, "slow": True},
    ]


def test_several_files_are_one_table(run, dump):
    Path("a.csv").write_text("id,x\n1,2\n")
    Path("b.csv").write_text("x;id\n0,5;2\n")
    run("publish store *.csv --type T --key id")
    assert repr(dump()) == repr([{"id": 1, "x": 2.0}, {"id": 2, "x": 0.5}])
    Path("c.csv").write_text("id\n3\n")
    assert "c.csv lacks the column 'x'" in run("publish store *.csv --type T", 1).stderr
    Path("c.csv").write_text("id,x\n3,0\n1,3\n")
    error = run("publish store a.csv c.csv --type T", 1).stderr
    assert "line 2 of a.csv and line 3 of c.csv have the same key (id = 1)" in error


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("bad", ["7,other", "500", "500,a,b", '500,"open'])
def test_a_line_is_counted_as_an_editor_counts_it(publish, monkeypatch, end, bad):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    data = "Title\n\nid,x\n" + "".join(f'{n},"a\nb"\n\n' for n in range(30)) + f"{bad}\n501,c\n"
    assert "line 94" in publish(data.replace("\n", end), exit_code=1).stderr


@pytest.mark.parametrize("kept_bytes", [0, 1000, 1 << 20])
def test_a_file_gives_the_same_rows_however_much_of_it_is_kept(
    publish, dump, monkeypatch, kept_bytes
):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    monkeypatch.setattr("corrie.sources.files.table._KEPT_BYTES", kept_bytes)
    publish("id,x\n" + "".join(f"{n},{n % 7 or 'NA'}\n" for n in range(200)))
    assert dump() == [{"id": n, "x": n % 7 or None} for n in range(200)]


def test_a_repeated_key_in_a_json_array_is_named_with_its_lines(publish):
    data = json.dumps([{"id": 1, "x": 1}, {"id": 2, "x": 1}, {"id": 1, "x": 2}], indent=1)
    assert "line 2 of a.json and line 10" in publish(data, name="a.json", exit_code=1).stderr


def test_nan_among_json_numbers_is_a_number(publish, dump):
    publish('{"id": 1, "x": NaN}\n{"id": 2, "x": "-Infinity"}\n{"id": 3, "x": 1}\n', name="a.jsonl")
    assert repr([row["x"] for row in dump()]) == repr(["NaN", "-Infinity", 1.0])


def test_what_was_assumed_is_told(publish):
    notes = publish("id,x,y\n1,1,1\n2,2,NA\n3,about 3,3\n").stderr
    assert "x is text, as line 4 has 'about 3'" in notes and "'NA' in y is read as null" in notes


def test_a_column_can_be_ignored_and_the_report_is_json(publish):
    first = json.loads(publish("id\n1\n", "--key id --json").stdout)
    assert first["changes"] == {"T": {"added": 1, "modified": 0, "removed": 0}}
    assert "--ignore" in publish("id,note\n1,a\n", exit_code=1).stderr
    again = json.loads(publish("id,note\n1,a\n", "--ignore Note --json").stdout)
    assert again == {"version": first["version"], "changed": False, "changes": {}}


def test_refused_input_leaves_no_new_directory(run):
    Path("a.csv").write_text("id\n1\n")
    run("publish new/store a.csv --type T --key nope", 1)
    assert os.listdir() == ["a.csv"]


@dataclass(frozen=True)
class Part:
    size: float
    blob: bytes


@corrie.record(key="id", name="T")
@dataclass
class Whole:
    id: int
    x: float
    price: Decimal
    at: datetime
    span: timedelta
    parts: list[Part]
    tags: set[str]
    counts: dict[int, float]
    names: dict[Part, str]
    main: Part | None


@pytest.mark.parametrize("format", ["jsonl", "csv --raw"])
def test_a_dump_of_any_field_is_published_back_as_no_change(run, format):
    part, at = (
        Part(float("inf"), b"\0\xff"),
        datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2))),
    )
    nan, span = float("nan"), timedelta(seconds=-1.5)
    records = [
        Whole(1, nan, Decimal("1.10"), at, span, [part], {"=a"}, {1: nan}, {part: " "}, part),
        Whole(2, -0.0, Decimal("1E+30"), at.replace(tzinfo=None), -span, [], set(), {}, {}, None),
    ]
    with corrie.Producer("store", Whole) as producer:
        version = producer.publish(records)
    dumped = run(f"dump store T --format {format}").stdout_bytes
    assert run("publish store - --type T", stdin=dumped).stdout == f"{version}\n"


def test_the_bar_is_drawn_on_a_terminal(monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with open(terminal, "w") as stderr, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stderr)
        with progress.Bar() as bar:
            bar.show("reading", 0.5)
        assert shows(shown.fileno(), b"50%")


def test_text_with_outer_space_survives_a_csv_dump(run):
    texts = [" a", "b\t", 'c "d", e', "f\ng", None]
    with corrie.Producer("store") as producer:
        rows = [{"id": key, "text": text} for key, text in enumerate(texts)]
        version = producer.publish(rows, type="T", key="id")
    dumped = run("dump store T --format csv --raw").stdout_bytes
    assert run("publish store - --type T", stdin=dumped).stdout == f"{version}\n"
