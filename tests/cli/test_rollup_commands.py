"""`corrie query`, `corrie collect --replace`, and lookups from a config."""

import json
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.rounds import rounds
from tests.stream.places import MINUTE, T0, Place

CONFIG = """
database = "rollups.db"
publish = "store"

[rollups.R]
by = ["k"]
time = "t"
every = ["1m", "1h"]
last = ["5m"]
publish_sketches = true
measures = { n = "count()", p = "percentile(x, 50)" }
"""
RANGE = "--replace 2024-03-01T00:10 2024-03-01T00:20"


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.toml").write_text(CONFIG)
    return Place(tmp_path)


def events(minutes, k="a", x=1):
    return "".join(json.dumps({"t": T0 + it * MINUTE, "k": k, "x": x}) + "\n" for it in minutes)


def size_of(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size
    return 0


def totals(run):
    rows = map(json.loads, run("query rollups.db R --by k").stdout.splitlines())
    return {row["k"]: row["n"] for row in rows}


@pytest.mark.parametrize("source", ["rollups.db", "c.toml", "store"])
def test_query_reads_a_database_a_config_or_a_store(run, place, source):
    Path("a.jsonl").write_text(events(range(90), "=a", 7) + events([0], "b"))
    run("collect c.toml a.jsonl")
    question = f"query {source} R --start 2024-03-01T00:30 --every 1h --by k --where k!='b'"
    assert run(f"{question} --measures p,n --format csv").stdout.splitlines() == [
        "k,bucket,p,n",
        "'=a,2024-03-01T00:00:00+00:00,7.0,30",
        "'=a,2024-03-01T01:00:00+00:00,7.0,30",
    ]
    assert "cannot cover" in run(f"query {source} R --end 2024-03-01T00:00:30", 1).stderr


def test_replace_reads_counted_files_again_and_a_corrected_copy_counts_as_read(run, place):
    Path("a.jsonl").write_text(events(range(30), "bad"))
    run("collect c.toml a.jsonl")
    Path("fixed.jsonl").write_text(events(range(30), "good"))
    assert "20 outside the range" in run(f"collect c.toml fixed.jsonl fixed.jsonl {RANGE}").stderr
    run("collect c.toml a.jsonl fixed.jsonl")
    assert totals(run) == {"bad": 20, "good": 10}
    with open("a.jsonl", "a") as file:
        file.write(events([40], "new"))
    run(f"collect c.toml a.jsonl {RANGE}")
    assert totals(run) == {"bad": 30}
    run("collect c.toml a.jsonl")
    assert totals(run) == {"bad": 30, "new": 1}


def test_replace_refuses_new_lines_that_the_next_run_would_count_again(run, place):
    Path("a.jsonl").write_text(events([15]))
    run("collect c.toml a.jsonl")
    Path("a.jsonl").write_text(events([15, 16, 40]))
    assert "a.jsonl has new lines" in run(f"collect c.toml a.jsonl {RANGE}", 1).stderr
    run("collect c.toml a.jsonl")
    run(f"collect c.toml a.jsonl {RANGE}")
    assert totals(run) == {"a": 3}


def test_replace_says_when_an_empty_file_has_emptied_the_range(run, place):
    Path("a.jsonl").touch()
    assert "the range is now empty" in run(f"collect c.toml a.jsonl {RANGE}").stderr


def test_a_table_shows_times_and_money_without_quotes(run, place):
    Path("c.toml").write_text(CONFIG.replace("count()", "sum(x)") + 'types = { x = "decimal" }')
    Path("a.jsonl").write_text(events([0], x=12.5))
    run("collect c.toml a.jsonl")
    table = run("query c.toml R --every 1h --measures n --format table").stdout
    assert table.splitlines() == [f"{'bucket':25}     n", "2024-03-01T00:00:00+00:00  12.5"]


def test_replace_refuses_a_running_total_unless_the_others_are_named(run, place):
    Path("c.toml").write_text(CONFIG + '[rollups.Total]\nmeasures = { n = "count()" }')
    Path("a.jsonl").write_text(events([15]))
    assert "Total has no time=" in run(f"collect c.toml a.jsonl {RANGE}", 1).stderr
    run(f"collect c.toml a.jsonl {RANGE} --rollup R")
    assert totals(run) == {"a": 1}
    run(f"collect c.toml {RANGE}", 2)


def test_a_signal_before_the_end_of_the_input_replaces_nothing(run, place):
    Path("a.jsonl").write_text(events([15, 16]))
    run("collect c.toml a.jsonl")
    command = [sys.executable, "-m", "corrie", "collect", "c.toml", "-", *RANGE.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(events([15] * 20_000).encode())  # More than a pipe holds.
        process.stdin.flush()
        process.send_signal(signal.SIGTERM)
        assert b"nothing was replaced" in process.stderr.read()
    assert totals(run) == {"a": 2}


@pytest.mark.slow
@pytest.mark.soak
def test_a_replacement_that_is_killed_leaves_all_old_rows_or_all_new(run, place):
    chance, count = random.Random(1), 30_000

    def write(name, x):
        Path(name).write_text("".join(events([it % 30], f"k{it // 30}", x) for it in range(count)))

    def medians():
        run("collect c.toml none.jsonl")  # The dataset catches up.
        return place.column("R_1m", "p"), place.column("R_1h", "p"), place.column("R_1h", "n")

    def wanted(x):
        return [1] * (count // 6) + [x] * (count * 5 // 6), [x] * 1000, [30] * 1000

    write("a.jsonl", held := 1)
    Path("none.jsonl").touch()
    run("collect c.toml a.jsonl")
    command = [sys.executable, "-m", "corrie", "collect", "c.toml", "fixed.jsonl"]
    command += ["--replace", "2024-03-01T00:05", "2024-03-01T00:30"]
    for x in range(2, rounds(4, 60)):
        write("fixed.jsonl", x)
        log = Path("rollups.db-wal")
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            size = chance.choice([1, 500_000, 2_000_000])
            while process.poll() is None and size_of(log) < size:
                time.sleep(0.001)
            process.kill()
        found = medians()
        held = x if found == wanted(x) else held
        assert found == wanted(held)
    subprocess.run(command, check=True)
    assert medians() == wanted(x)


def test_a_config_joins_events_to_a_store_and_sums_money_exactly(run, place):
    Path("products.csv").write_text("code,brand\n007,Acme\n1.50,Zed\n")
    run("publish shop products.csv --type Item --key code --text code")
    Path("c.toml").write_text(
        'database = "rollups.db"\n[lookups]\nProduct = { store = "shop", type = "Item" }\n'
        '[rollups.R]\nby = "k"\ntypes = { price = "decimal" }\nmeasures = { n = "sum(price)" }\n'
        "fields = { k = \"coalesce(lookup('Product', code).brand, '?')\" }"
    )
    Path("sales.csv").write_text("code,price\n007,0.1\n007,0.2\n1.50,12345678901234567.89\n7,1\n")
    run("collect c.toml sales.csv")
    assert totals(run) == {"?": "1.00", "Acme": "0.30", "Zed": "12345678901234567.89"}
