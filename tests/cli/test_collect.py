import gzip
import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
import zstandard

from corrie.sources.events.following import follow
from corrie.sources.events.lines import Reading
from corrie.sources.events.positions import Positions
from corrie.sources.files.options import FileOptions
from corrie.stream.config import read_config
from corrie.stream.source_port import SourcePort
from tests.rounds import rounds
from tests.stream.places import T0, Place

CONFIG = """
database = "rollups.db"
publish = "store"
save_every = 0.02
nulls = ["NA"]

[rollups.R]
by = ["k"]
measures = { n = "count()", x = "sum(x)" }
"""
COLLECT = [sys.executable, "-m", "corrie", "collect", "c.toml"]


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.toml").write_text(CONFIG)
    return Place(tmp_path)


def lines(start, end):
    return "".join(f'{{"k": "é", "x": {i}}}\n' for i in range(start, end)).encode()


def append(name, data):
    with open(name, "ab") as file:
        file.write(data)


def upto(end):
    return [{"k": "é", "n": end, "x": sum(range(end))}]


def saved_events(place):
    with suppress(sqlite3.Error):
        return place.query("SELECT total(n) AS n FROM R")[0]["n"] if place.database.exists() else 0
    return 0


def wait_for_events(place, count, process):
    while saved_events(place) < count:
        assert process.poll() is None
        time.sleep(0.005)


def test_a_file_counts_once_under_any_name_and_goes_on_when_it_has_grown(run, place):
    append("a.jsonl", lines(0, 500).rstrip())
    assert "500 events" in run("collect c.toml a.jsonl").stderr
    Path("b.log.gz").write_bytes(gzip.compress(lines(0, 500).rstrip()))
    append("a.jsonl", b"\n" + lines(500, 900))
    Path("shorter").write_bytes(lines(0, 700))
    Path("c.zst").write_bytes(
        zstandard.compress(lines(0, 600)) + zstandard.compress(lines(600, 950))
    )
    summary = run("collect c.toml a.jsonl b.log.gz shorter c.zst a.*").stderr
    assert summary.startswith("450 events") and "5 of the files seen before" in summary
    assert place.rows("R") == upto(950)


def test_files_that_only_start_alike_are_both_counted(run, place):
    Path("a.csv").write_text("k,x\né,0\né,1\n")
    Path("b.csv").write_text("k,x\né,0\né,2\né,7\n")
    run("collect c.toml a.csv b.csv")
    assert place.rows("R") == upto(5)


def test_a_shorter_file_that_shares_a_long_header_is_counted(run, place):
    header, blanks = "k,x," + ",".join(f"column{i}" for i in range(500)), "," * 500
    for name, numbers in {"a.csv": range(20), "b.csv": range(20, 25)}.items():
        Path(name).write_text("\n".join([header, *(f"é,{x}{blanks}" for x in numbers)]))
    run("collect c.toml a.csv b.csv")
    run("collect c.toml a.csv b.csv")
    assert place.rows("R") == upto(25)


def test_parquet_and_json_documents_count_once(run, place):
    pyarrow.parquet.write_table(pa.table({"k": ["é"] * 3, "x": range(3)}), "a.parquet")
    Path("b.json").write_text(json.dumps([{"k": "é", "x": 3}], indent=1))
    for _ in range(2):
        run("collect c.toml a.parquet b.json")
    assert place.rows("R") == upto(4)


def test_bad_lines_are_set_aside_and_poison_nothing(run, place):
    bad = b'{"k": "cut\n[1\n2]\n1, 2\n7\n\xff\n{"k": "a", "x": "many"}\n\n'
    Path("a.jsonl").write_bytes(b"\xef\xbb\xbf" + lines(0, 2) + bad + lines(2, 4))
    Path("b.csv").write_bytes(
        'note,x,k\r\n"two\nlines",4,é\r\n5" disk,5,é\nshort\n,many,é\n"open,1,é\n,6,é\n'.encode()
        + b",1,\xe9\n\xe9,7,\xc3\xa9"
    )
    assert "9 rejected, 2 skipped by a measure" in run("collect c.toml a.jsonl b.csv").stderr
    assert place.rows("R") == [{"k": "a", "n": 1, "x": None}, {"k": "é", "n": 9, "x": 28}]
    sources = [row["source"] for row in place.query("SELECT source FROM corrie_rejects")]
    assert sources == ["a.jsonl"] * 6 + ["b.csv"] * 3


def test_a_csv_key_keeps_the_type_of_its_first_file(run, place):
    Path("a.tsv").write_text("k\tx\n00501\t1\n10001\tNA\n")
    Path("b.csv").write_text("x;k\n2.5;10001\n")
    run("collect c.toml a.tsv b.csv")
    assert place.rows("R") == [{"k": "00501", "n": 1, "x": 1}, {"k": "10001", "n": 2, "x": 2.5}]


@pytest.mark.parametrize("pack", [gzip.compress, zstandard.compress])
def test_a_packed_file_that_is_cut_short_fails_and_counts_once_when_mended(run, place, pack):
    whole = pack(lines(0, 90_000))
    Path("a.packed").write_bytes(whole[:-100])
    assert "cut short" in run("collect c.toml a.packed", 1).stderr
    Path("a.packed").write_bytes(whole)
    run("collect c.toml a.packed")
    assert place.rows("R") == upto(90_000)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("by =", "bye =", "c.toml: rollups.R.bye: there is no such setting; did you mean by?"),
        ("sum(x)", "sum(x", "c.toml: rollups.R.measures.x: 'sum(x' is not in Python's syntax"),
        ("0.02", "true", "c.toml: save_every: expected seconds"),
        ('database = "rollups.db"', "", "database: this setting is missing"),
        ("by =", 'publish = "s"\nby =', "publish: this belongs at the top"),
        ("[rollups.R]", "[rollups]", "such as [rollups.Calls]"),
        ("[rollups.R]", "[rollups.R", "not valid TOML"),
        ("by = ", "by =\xa0", "retype its no-break spaces"),
    ],
)
def test_a_mistake_in_the_config_is_named_before_anything_runs(run, place, old, new, message):
    Path("c.toml").write_text(CONFIG.replace(old, new))
    assert message in run("collect c.toml c.toml", 1).stderr
    assert os.listdir() == ["c.toml"]


def test_a_missing_file_fails_before_anything_runs(run, place):
    assert "no such file" in run("collect c.toml absent.csv", 1).stderr
    assert os.listdir() == ["c.toml"]


def test_following_counts_each_line_once_through_rotations(place):
    def catch_up(end):
        for chunk in iter(chunks.__next__, None):
            SourcePort(pipeline).add(chunk)
        pipeline.flush()
        assert place.rows("R") == upto(end)

    stop = threading.Event()
    stop.wait = lambda seconds: None
    chunks = follow(
        ["app.log", "*.gz"], Positions({}), Reading(FileOptions(), {}, [("k",), ("x",)]), stop
    )
    with read_config("c.toml", ["nulls"]).open() as pipeline:
        append("app.log", lines(0, 300) + lines(300, 301)[:8])
        catch_up(300)
        append("app.log", lines(300, 301)[8:])
        catch_up(301)
        os.rename("app.log", "renamed")
        append("renamed", lines(301, 310))
        append("app.log", lines(310, 600))
        catch_up(600)
        append("app.log", lines(600, 610))
        copied = gzip.compress(Path("app.log").read_bytes())
        Path("app.log").write_bytes(lines(610, 1000))
        Path("1.gz").write_bytes(gzip.compress(Path("renamed").read_bytes()))
        Path("2.gz").write_bytes(copied[:-20])
        for chunk in iter(chunks.__next__, None):
            SourcePort(pipeline).add(chunk)
        append("2.gz", copied[-20:])
        catch_up(1000)
    chunks.close()
    assert place.reasons() == []


@pytest.mark.parametrize("arguments", [[], ["--follow", "a.jsonl"]], ids=["stdin", "follow"])
def test_sigterm_saves_what_was_read_and_exits(place, arguments):
    data = lines(0, 100) + b'{"k": '
    append("a.jsonl", data)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COLLECT, *arguments], **pipes) as process:
        process.stdin.write(data)
        process.stdin.flush()
        wait_for_events(place, 100, process)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0 and process.stderr.read().startswith(b"100 events")
    assert place.rows("R") == upto(100)


@pytest.mark.soak
def test_kills_at_random_moments_change_no_total(place, tmp_path):
    chance, kills, each = random.Random(4), rounds(2, 100), 40_000
    config = CONFIG + (
        '[rollups.T]\nby = ["k"]\ntime = "t"\nevery = ["1m", "1h"]\nlast = ["5m"]\n'
        'keep = {1m = "1h"}\n'
        'measures = {n = "count()", p = "percentile(x, 90)", d = "distinct(x)"}\n'
        '[records.Big]\nfields = ["x"]\nwhere = "x > 9990"'
    )
    calm = Place(tmp_path / "calm")
    for folder in (tmp_path, tmp_path / "calm"):
        (folder / "c.toml").write_text(config)
    files = [str(tmp_path / "a.jsonl"), str(tmp_path / "b.csv")]
    append(files[1], b"k,t,x\n")
    for number in range(kills):
        rows = [
            (f"k{chance.randrange(20)}", T0 + 5 * i, chance.randrange(10_000))
            for i in range(number * each, (number + 1) * each)
        ]
        append(files[0], "".join('{"k":"%s","t":%d,"x":%d}\n' % it for it in rows[::2]).encode())  # noqa: UP031
        append(files[1], "".join("%s,%d,%d\n" % it for it in rows[1::2]).encode() + b"bad\n")  # noqa: UP031
        before = saved_events(place)
        with subprocess.Popen([*COLLECT, "--follow", *files], stderr=subprocess.DEVNULL) as process:
            if number % 3 == 1:
                time.sleep(chance.uniform(0.1, 0.8))
            else:
                wait_for_events(place, before + 1, process)
                time.sleep(chance.uniform(0, 0.25) ** 2 * 8)
            process.kill()
            assert process.wait() == -signal.SIGKILL
    for folder in (tmp_path, tmp_path / "calm"):
        subprocess.run([*COLLECT, *files], cwd=folder, check=True, capture_output=True)
    assert saved_events(place) == kills * each and len(place.reasons()) == kills
    for table in ("R", "T_1m", "T_1h", "T_last_5m"):
        assert place.rows(table) == calm.rows(table)
    assert place.saved("Big") == calm.saved("Big")
