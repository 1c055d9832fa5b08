"""Records that are too long, and files that unpack to too much. The limits are scaled down."""

import gzip
import io
import json
import os
import random
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from corrie.sources.events.files import EventFile
from corrie.sources.events.lines import Reading
from corrie.sources.events.pipes import pipe_chunks
from corrie.sources.events.positions import Positions
from corrie.sources.files import lines
from corrie.sources.files.options import FileOptions
from corrie.stream import Rollup
from corrie.stream.source_port import SourcePort
from tests.cli.test_files import PACKERS
from tests.stream.places import Place

pytestmark = pytest.mark.slow

LONG = "x" * 5000
ROW = "a,n\n"
ACCESS = '{} - - [01/Mar/2024:12:00:00 +0000] "GET /{} HTTP/1.1" 200 1\n'
# For each: the name, the header, a good record, and one that is too long.
FILES = {
    "jsonl": ("e.jsonl", "", '{"k": "a"}\n', f'{{"k": "b", "note": "{LONG}"}}\n'),
    "logfmt": ("e.log", "", "k=a v=1\n", f"k=b v=1 note={LONG} k=b v=1\n"),
    "combined": ("e.log", "", ACCESS.format("a", ""), ACCESS.format("b", LONG)),
    "bare cell": ("e.csv", "k,note\n", ROW, f"b,{LONG}\n"),
    "many cells": ("e.csv", "k,note\n", ROW, 'b,"n",' * 1000 + "\n"),
    "long first line": ("e.csv", "k,note\n", ROW, f'b,"{LONG}\n' + "b,n\n" * 50 + '"\n'),
    "short lines": ("e.csv", "k,note\n", ROW, 'b,"\n' + 'b,""n""\r\n' * 600 + '" \n'),
    "two cells": ("e.csv", "k,note\n", ROW, '"' + "b,n\n" * 600 + '","' + "b,n\n" * 600 + '"\n'),
}
ROLLUP = Rollup("R", by="g", fields={"g": "coalesce(k, client)"}, measures={"n": "count()"})
READING = Reading(FileOptions(), {"k": "text"}, [("k",), ("client",)])


@pytest.fixture(autouse=True)
def small_limits(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 1024)
    monkeypatch.setattr(lines, "MAX_JSON_BYTES", 2048)
    monkeypatch.setattr(lines, "MAX_QUOTED_BYTES", 20_000)
    monkeypatch.setattr("corrie.sources.files.unpacking._FREE_BYTES", 100_000)


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


def collect(place, name, is_complete=True):
    with place.open(ROLLUP, publish=None) as pipeline:
        port = SourcePort(pipeline)
        with closing(EventFile(name, Positions(port.positions), READING)) as file:
            for chunk in file.chunks(is_complete):
                port.add(chunk)


def assert_counts(place, good, rejected, reason="the limit for a record"):
    assert place.saved("R") == [{"g": "a", "n": good}]
    assert [reason in it for it in place.reasons()] == [True] * rejected


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", FILES)
def test_a_long_record_in_a_file_is_rejected_once(place, kind, pack):
    name, header, good, long = FILES[kind]
    Path(name).write_bytes(pack((header + good * 2 + long * 2 + good + long.rstrip()).encode()))
    for _ in range(2):
        collect(place, name)
        assert_counts(place, 3, 3)


def test_logfmt_is_recognised_although_its_first_value_is_too_long(place):
    Path("e.log").write_text(f"note={LONG} k=b\nk=a v=1\n")
    collect(place, "e.log")
    assert_counts(place, 1, 1)


@pytest.mark.parametrize("kind", FILES)
def test_a_long_record_in_a_pipe_is_rejected_once(place, kind):
    name, header, good, long = FILES[kind]
    reader, writer = os.pipe()
    with open(writer, "w", newline="") as pipe:
        pipe.write(header + good * 2 + long + good)
    with open(reader) as pipe, place.open(ROLLUP, publish=None) as pipeline:
        for chunk in pipe_chunks(name, pipe.fileno(), READING, threading.Event()):
            SourcePort(pipeline).add(chunk)
    assert_counts(place, 3, 1)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("kind", FILES)
def test_a_long_record_that_is_still_being_written_is_rejected_once(place, kind, restarts):
    name, header, good, long = FILES[kind]
    Path(name).write_text(header + good * 2)
    file = EventFile(name, Positions({}), READING)
    with closing(file), place.open(ROLLUP, publish=None) as pipeline:
        for piece in (long[:1500], long[1500:4000], long[4000:] + good, good):
            with open(name, "a", newline="") as log:
                log.write(piece)
            if restarts:
                collect(place, name, is_complete=False)
            for chunk in () if restarts else file.chunks(is_complete=False):
                SourcePort(pipeline).add(chunk)
    assert_counts(place, 4, 1)


@pytest.mark.parametrize("after", [ROW * 500, ROW * 500 + 'a,"n"\n', ROW * 9000], ids=len)
@pytest.mark.parametrize(("text", "reason"), [("n", "never closed"), (LONG, "limit")], ids=len)
def test_a_quote_that_never_closes_costs_only_its_line(place, text, reason, after):
    Path("e.csv").write_text(f'k,note\n{ROW}{ROW}b,"{text}\n{after}')
    collect(place, "e.csv")
    assert_counts(place, 2 + after.count("\n"), 1, reason)


def test_a_long_record_ends_where_it_should_wherever_the_blocks_are_cut(place):
    chance, records = random.Random(1), []
    for _ in range(150):
        inner = "".join(chance.choices(['""', "\n", ",", " ", "b"], k=chance.randrange(20)))
        ends = chance.choices(["", " "], k=2)
        cell = chance.choice([f'{ends[0]}"{inner}"{ends[1]}', 'b"b', '"b" b"', ""])
        records.append(",".join([cell] * (1500 // (len(cell) + 1))) + "\n" + ROW)
    Path("e.csv").write_text("k,note\n" + ROW * 20_000 + "".join(records))
    collect(place, "e.csv")
    assert_counts(place, 20_150, 150)


@pytest.mark.parametrize("kind", FILES)
def test_publish_names_the_line_of_a_long_record(publish, kind):
    name, header, good, long = FILES[kind]
    error = publish(header + good * 2 + long + good, "", name, 1).stderr
    assert f"line {3 + bool(header)} is longer than" in error


def test_the_limit_for_a_json_document_is_on_each_record_and_not_on_its_line(publish, dump):
    records = [{"id": i, "k": "é" * 99} for i in range(100)]
    publish(json.dumps(records, ensure_ascii=False), name="e.json")
    assert sorted(dump(), key=lambda it: it["id"]) == records
    error = publish(f'[{{"id": 1}},\n{{"k": "{LONG}"}}]', name="e.json", exit_code=1).stderr
    assert "the record on line 2 is longer than" in error


def zipped(data, compression):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", compression) as archive:
        archive.writestr("e.jsonl", data)
    return packed.getvalue()


@pytest.mark.parametrize("kind", [*PACKERS, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_file_that_unpacks_to_too_much_is_refused(publish, kind):
    data = b'{"id": 1, "k": "' + b"a" * 2_000_000
    packed = PACKERS[kind](data) if kind in PACKERS else zipped(data, kind)
    assert "over 500 times its size" in publish(packed, name="e.packed", exit_code=1).stderr


def test_a_large_file_with_a_usual_ratio_is_published(publish, dump):
    publish(gzip.compress("".join(f'{{"id": {i}}}\n' for i in range(10_000)).encode()), name="e.gz")
    assert len(dump()) == 10_000


def test_a_workbook_that_unpacks_to_too_much_is_refused(publish):
    book = openpyxl.Workbook()
    book.active.append(["id", "k"])
    book.active.append([1, "replace me"])
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for part in (source := zipfile.ZipFile(plain)).namelist():
            archive.writestr(part, source.read(part).replace(b"replace me", b"a" * 20_000_000))
    error = publish(packed.getvalue(), name="e.xlsx", exit_code=1).stderr
    assert "over 500 times its size" in error
