"""JSON as it comes: wrapped records, maps and mixed types. And `--text` for typed columns."""

import json
import shutil
from datetime import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corrie.sources.files import lines

ITEMS = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]


def as_lines(records):
    return "".join(json.dumps(it) + "\n" for it in records)


def by_id(records):
    return sorted(records, key=lambda it: it["id"])


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"total": 1234.5e30, "items": ITEMS, "links": [{"next": "x"}]},
        {"data": {"id": "request", "a.b": ITEMS}},
    ],
)
def test_the_one_list_that_has_the_key_is_found(publish, dump, monkeypatch, document, indent):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 7)
    text = json.dumps(document, indent=indent)
    assert "--records" in publish(text, name="a.json").stderr
    assert dump() == ITEMS
    publish(text.replace('"b"', '"c"'), "", "a.json")
    assert by_id(dump())[1]["name"] == "c"
    publish(json.dumps({"gone": [{"id": 2}]}), "--delete", "a.json")
    assert dump() == ITEMS[:1]


@pytest.mark.parametrize("flags", ["--key id", ""])
def test_an_object_that_has_the_key_or_needs_none_is_one_record(publish, dump, flags):
    publish(json.dumps({"items": ITEMS, "id": 7}), flags, "a.json")
    assert dump() == [{"items": ITEMS, "id": 7}]


def test_records_chooses_among_lists_in_each_document(publish, dump):
    pages = [{"old": [{"id": 9}], "data": {"new": [it]}} for it in ITEMS]
    error = publish(json.dumps(pages[0]), name="a.json", exit_code=1).stderr
    assert "old and data.new" in error and "--records" in error
    error = publish(as_lines(pages), "--records data.nwe", "a.json", exit_code=1).stderr
    assert "nothing at data.nwe" in error
    publish(as_lines(pages), "--key id --records data.new", "a.json")
    assert dump() == ITEMS


@pytest.mark.parametrize(
    ("flags", "field"), [("--key id", "key"), ("--key code --records .", "code")]
)
def test_the_values_of_one_object(publish, dump, flags, field):
    text = json.dumps({"x": ITEMS[0], "y": ITEMS[1]})
    publish(text, flags, "a.json")
    publish(text, "--records .", "a.json")
    assert dump() == [{field: "x", **ITEMS[0]}, {field: "y", **ITEMS[1]}]


def test_collect_takes_records_from_its_config(run):
    Path("r.toml").write_text(
        'database = "r.db"\npublish = "out"\nrecords_path = "data"\n[rollups.R]\nby = ["name"]\n'
        'time = "at"\nevery = ["1d"]\nmeasures = { total = "sum(id)" }\n'
    )
    events = [{"id": n, "name": "a", "at": 1.7e9, "unused": it} for n, it in [(3, 1), (4, "x")]]
    Path("a.json").write_text(json.dumps({"data": events}))
    run("collect r.toml a.json")
    assert json.loads(run("dump out R_1d").stdout)["total"] == 7


@pytest.mark.parametrize("count", [101, 1500])
def test_an_object_with_many_keys_is_a_map(publish, dump, run, count):
    records = [{"id": n, "a": {"likes": {f"u{n}": {"stars": n}}}} for n in range(count)]
    records.append({"id": count, "a": {"likes": {}}})
    assert "a.likes is read as a map" in publish(as_lines(records), name="a.jsonl").stderr
    assert by_id(dump()) == records
    records = [{"id": 1, "a": {"likes": {"new": {"stars": 5}}}}]
    publish(as_lines(records), name="a.jsonl")
    assert dump() == records


def test_files_are_surveyed_together(run, dump):
    records = [{"id": n, "likes": {f"u{n}": n}} for n in range(120)]
    for n in range(3):
        Path(f"{n}.jsonl").write_text(as_lines(records[n::3]))
    run("publish store *.jsonl --type T --key id")
    assert by_id(dump()) == records


@pytest.mark.parametrize("values", [[1] * 100, [1, "x"] * 60])
def test_an_object_with_few_keys_or_mixed_values_is_a_record(publish, dump, values):
    wide = {f"k{n}": it for n, it in enumerate(values)}
    publish(as_lines([{"id": 1, "a": wide}, {"id": 2, "a": {}}]), name="a.jsonl")
    assert [it["a"] for it in by_id(dump())] == [wide, dict.fromkeys(wide)]


def test_a_map_whose_values_have_no_one_type(publish, dump):
    text = as_lines({"id": n, "a": {f"k{n}": n or "x"}} for n in range(1001))
    assert "a.* is read as JSON" in publish(text, name="a.jsonl").stderr
    assert [it["a"] for it in by_id(dump())[:2]] == [{"k0": "x"}, {"k1": 1}]
    shutil.rmtree("store")
    publish(text, "--key id --text a.*", "a.jsonl")
    assert [it["a"] for it in by_id(dump())[:2]] == [{"k0": "x"}, {"k1": "1"}]


@pytest.mark.parametrize("flags", ["--key id --text x", "--schema schema.txt"])
def test_mixed_types_as_text_keep_their_spelling(publish, dump, flags):
    Path("schema.txt").write_text("T @PrimaryKey(id) { long id; string x; }")
    spelt = ["10", "1.50", "1E3", "-0", "1" * 30, "true", '{"é":[1.0,null]}', '"10A"']
    text = "".join(f'{{"id": {n}, "x": {it}}}\n' for n, it in enumerate(spelt))
    for given in (flags, flags, "--text x"):
        publish(text, given, "a.jsonl")
        assert [it["x"] for it in by_id(dump())] == [*spelt[:-1], "10A"]
    assert "--text x" in publish(text, "", "a.jsonl", exit_code=1).stderr


def test_text_reaches_into_objects_and_lists_and_ignore_hides_a_mix(publish, dump):
    text = as_lines(
        {"id": n, "a": [{"b": it}], "c": [it], "d": it} for n, it in enumerate([1, "x"])
    )
    for _ in range(2):
        publish(text, "--key id --text a.b --text c --ignore d", "a.jsonl")
        assert dump()[0] == {"id": 0, "a": [{"b": "1"}], "c": ["1"]}
    assert "'a.z'" in publish(text, "--text a.z --ignore d", "a.jsonl", exit_code=1).stderr


def test_a_document_of_over_a_megabyte(publish, dump):
    record = {"id": 1, "items": [{"n": n, "text": "x" * 1000} for n in range(1200)]}
    publish(json.dumps(record), name="a.json")
    assert dump() == [record]


@pytest.mark.parametrize("value", [5, 2.5, True, "x"])
def test_an_object_whose_one_field_is_named_value(publish, dump, value):
    for id in (1, 2):
        record = {"id": id, "a": {"value": value}, "b": [{"value": value}]}
        publish(json.dumps(record), name="a.json")
        assert dump() == [record]


def test_parquet_s_json_is_json_unless_it_would_lose_digits(run, dump):
    command = "publish store a.parquet --type T --key id"
    pq.write_table(pa.table({"id": [1], "x": pa.array(['{"a": [5]}'], pa.json_())}), "a.parquet")
    run(command)
    assert dump() == [{"id": 1, "x": {"a": [5]}}]
    pq.write_table(pa.table({"id": [1], "x": pa.array(["[1e-400]"], pa.json_())}), "a.parquet")
    assert "lose digits" in run(command, exit_code=1).stderr
    for flags in ("--alter --text x", ""):
        run(f"{command} {flags}")
        assert dump() == [{"id": 1, "x": "[1e-400]"}]


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (pa.array([time(9, 30), time(1, 2, 3, 500), None]), ["09:30:00", "01:02:03.000500", None]),
        (pa.array([2**64 - 1, 0, None], pa.uint64()), [str(2**64 - 1), "0", None]),
        (pa.array([[time(9, 30)], None, []]), [["09:30:00"], None, []]),
    ],
)
def test_parquet_columns_that_are_stored_as_text(run, dump, values, texts):
    inner = pa.StructArray.from_arrays([values, pa.array([1, 2, 3])], ["y", "n"])
    pq.write_table(pa.table({"id": [1, 2, 3], "x": values, "s": inner}), "a.parquet")
    command = "publish store a.parquet --type T --key id"
    for flags in ("--text x --text s.y", ""):
        run(f"{command} {flags}")
        assert [it["x"] for it in dump()] == [it["s"]["y"] for it in dump()] == texts
        assert dump()[0]["s"]["n"] == 1
