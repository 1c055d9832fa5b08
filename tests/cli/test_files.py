"""How `corrie publish` reads a file: exactly, or not at all."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pytest
import zstandard

from corrie.sources.files import lines

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["00501", "10001"], None),
        (["NA", "null", "N/A"], None),
        (["+4412345", "12"], None),
        (["12E3", "0x10"], None),
        (["99999999999999999999", "1"], None),
        (["1234567890123456789", "0.5"], None),
        (["1.0e999", "1.5"], None),
        (["2024-02-30", "2024-02-28"], None),
        (["12:00:00"], None),
        (["1234567890123456789", "-1", ""], [1234567890123456789, -1, None]),
        (["1", "2.5", "1e-05"], [1.0, 2.5, 1e-05]),
        (["TRUE", "false"], [True, False]),
        (["2024-01-31 12:00"], ["2024-01-31T12:00:00"]),
        (["", ""], [None, None]),
    ],
    ids=str,
)
def test_a_csv_column_gets_a_type_only_if_nothing_is_lost(publish, dump, texts, values):
    data = "id,x\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts))
    first = publish(data).stdout
    assert repr([row["x"] for row in dump()]) == repr(values or texts)
    assert publish(data).stdout == first


def test_an_odd_value_late_in_a_csv_file_decides_too(publish, dump, small_blocks):
    publish("id,a,b,c\n" + "".join(f"{n},{n},{n},\n" for n in range(500)) + "500,007,0.5,7\n")
    rows = dump()
    assert repr(rows[1]) == repr({"id": 1, "a": "1", "b": 1.0, "c": None})
    assert rows[500] == {"id": 500, "a": "007", "b": 0.5, "c": 7}


def test_keys_that_look_like_floats_stay_apart(publish, dump):
    publish("id\n1.1\n1.10\n")
    assert dump() == [{"id": "1.1"}, {"id": "1.10"}]


def test_the_stored_schema_decides_how_the_next_file_is_read(publish, dump):
    publish("id,zip,price,code\n1,00501,1.5,7\n", "--key id --text code")
    publish("price,code,zip,id\n2,8,10001,1\n", "")
    assert repr(dump()) == repr([{"id": 1, "zip": "10001", "price": 2.0, "code": "8"}])
    error = publish("id,zip,price,code\n1,a,1,b\n007,a,1,b\n", "", exit_code=1).stderr
    assert "data.csv: id is '007' in line 3" in error


def test_a_schema_file_sets_the_types(publish, dump):
    Path("types.txt").write_text("T @PrimaryKey(id) { string id; float x; bytes b; }")
    publish("id,x,b\n1,2,aGk=\n", "--schema types.txt")
    assert repr(dump()) == repr([{"id": "1", "x": 2.0, "b": "aGk="}])


def test_columns_change_only_with_alter(publish, dump):
    publish("id,a\n1,x\n")
    error = publish("id,b\n1,2\n", exit_code=1).stderr
    assert "data.csv" in error and "lacks the column 'a'" in error and "--alter" in error
    publish("id,b\n1,2\n", "--alter")
    assert dump() == [{"id": 1, "b": 2}]


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_whole_or_not_at_all(publish, dump, suffix):
    packed = PACKERS[suffix](b"id\n" + b"".join(b"%d\n" % n for n in range(2000)))
    name = f"data.csv.{suffix}"
    for cut in (len(packed) // 2, len(packed) - 2):
        assert name in publish(packed[:cut], name=name, exit_code=1).stderr
        assert not Path("store").exists()
    publish(packed, name=name)
    assert len(dump()) == 2000


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.csv", "id,x\n1,a\n2\n", "line 3"),
        ("a.csv", 'id,x\n1,"open\n2,b\n3,c\n', "never closed"),
        ("a.csv", "id,x,x\n1,a,b\n", "2 columns are named 'x'"),
        ("a.csv", "id,x\n1,a\n1,b\n", "line 2 of a.csv and line 3"),
        ("a.csv", "id,x\n1,é\n".encode() + b"2,\xe9\n", "line 3 is not UTF-8"),
        ("a.csv", "id,x\n1,a\n".encode("utf-16")[:-1], "cut short"),
        ("a.csv", "", "empty"),
        ("a.jsonl", '{"id": 1}\n{"id": 2\n', "line 2"),
        ("a.jsonl", '{"id": 1}\n[2]\n', "line 2"),
        ("a.jsonl", '{"id": 1}\nnull\n', "line 2"),
        ("a.jsonl", 'null\n{"id": 1}\n', "line 1"),
        ("a.jsonl", '{"id": 1}\n{"id": "1"}\n', "--text id"),
        ("a.jsonl", '{"id": 1, "x": 1, "x": 2}\n', "'x' twice"),
        ("a.jsonl", '{"id": 1, "x": 1e-400}\n', "lose digits"),
        ("a.jsonl", '{"id": 1, "x": ["a", 1e400]}\n', "lose digits"),
        ("a.jsonl", '{"id": 1, "x": "a"}\n{"id": 2, "x": NaN}\n', "line 2: x is read as JSON"),
        ("a.json", '[{"id": 1}, {"id": 2}', "cut short"),
        ("a.json", '[{"id": 1}] [{"id": 2}]', "more text"),
        ("a.parquet", "PAR1 and no more", "Parquet"),
    ],
    ids=repr,
)
def test_a_broken_file_is_named_with_its_cause(publish, name, data, cause):
    error = publish(data, name=name, exit_code=1).stderr
    assert name in error and cause in error
    assert not Path("store").exists()


@pytest.mark.parametrize("form", ["lines", "array", "pretty"])
def test_json_keeps_its_types_from_first_row_to_last(publish, dump, small_blocks, form):
    rows = [{"id": n, "day": "2024-01-31", "x": n, "tags": []} for n in range(100)]
    rows.append({"id": 2**63 - 1, "day": "7", "x": 0.5, "tags": [{"é": "a\nb"}], "late": True})
    text = {
        "lines": "".join(json.dumps(row) + "\r\n\n" for row in rows),
        "array": json.dumps(rows, indent=1),
        "pretty": "\n".join(json.dumps(row, indent=1) for row in rows),
    }[form]
    publish("\ufeff" + text, name="a.jsonl" if form == "lines" else "a.json")
    assert dump() == [{"late": None, **row} for row in rows]


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_what_dump_prints_is_published_back_as_no_change(publish, run, format):
    version = publish(
        "id,text,x,ok,day,time\n"
        '1,"a,""b""\nc é",0.1,true,2024-01-31,2024-01-31T12:00:00.5Z\n2,,,,,\n'
    ).stdout
    dumped = run(f"dump store T --format {format}").stdout_bytes
    assert run("publish store - --type T", stdin=dumped).stdout == version


def test_a_tab_separated_file_with_a_byte_order_mark(publish, dump):
    publish("\ufeffid\tx\r\n1\ta,b\r\n", name="export.txt")
    assert dump() == [{"id": 1, "x": "a,b"}]


@pytest.mark.parametrize("before", [0, 1])
@pytest.mark.parametrize(
    "line", ["null", " null\t", '{"id": 2}null', 'null {"id": 2}', "[null]", "7", '"a"', "true"]
)
def test_a_json_line_that_is_no_object_is_refused(publish, line, before):
    text = '{"id": 1}\n' * before + line + '\n{"id": 3}\n'
    assert f"line {before + 1} is not" in publish(text, "", "a.jsonl", 1).stderr


def test_null_in_a_json_array_is_refused_as_a_record_and_kept_as_text(publish, dump):
    assert "line 2 is not a JSON object" in publish('[{"id": 1},\nnull]', "", "a.json", 1).stderr
    publish('{"id": 1, "a": "\\"} null", "b": {"c": 1}, "d": null}\n', name="a.jsonl")
    assert dump()[0]["a"] == '"} null'


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_a_json_record_of_megabytes_is_read_like_any_other(publish, dump, name):
    records = [
        {"id": 1, "text": "short", "x": 0.5, "day": "2024-01-31", "tags": [1, 2]},
        {"id": 2, "text": "é" * 400_000, "x": 2, "day": "2024-02-01", "tags": []},
    ]
    text = json.dumps(records) if name == "a.json" else "\n".join(map(json.dumps, records))
    publish(text, name=name)
    mixed = text.replace('"x": 2', '"x": true')
    assert "x is true" in publish(mixed, name=name, exit_code=1).stderr
    assert sorted(dump(), key=lambda it: it["id"]) == records
