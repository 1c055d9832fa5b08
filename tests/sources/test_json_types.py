"""The types that JSON gets, however varied it is, and that its values come back as they went in."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import corrie
from corrie.sources.files import lines
from corrie.sources.files.readers.json_rows import JsonRows
from tests.drawn import options, seeded
from tests.sources.test_json import as_lines, by_id


def without_nulls(value):
    """A key that an object lacks may read as null."""
    if isinstance(value, dict):
        return {key: without_nulls(it) for key, it in value.items() if it is not None}
    if isinstance(value, list):
        return list(map(without_nulls, value))
    return (value,) if isinstance(value, bool) else value  # Python takes True for 1.


def schemas():
    with corrie.Consumer("store", follow=False) as consumer:
        return consumer.state.schemas


def stored_type(field):
    return next(it.target or it.type.name for it in schemas()["T"].fields if it.name == field)


def numbered(values):
    return [{"id": n, "x": it} for n, it in enumerate(values)]


def nested(depth, value, names="abcdefghijklmnopqrstuvwxyz"):
    for level in range(depth):
        value = {names[level % len(names)]: value}
    return value


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([5, 5.0, "5", True, None, [5], {"a": None}, ""], "JsonValue"),
        ([[1, "a", None], []], "ListOfJsonValue"),
        ([2**53 + 1, 0.5], "JsonValue"),
        ([10**30, 1], "JsonValue"),
        ([2**64 - 1, -1], "JsonValue"),
        ([2**64 - 1, 0], "WideInteger"),
        ([-(2**63), 0], "WideInteger"),
        ([{}, None], "JsonValue"),
        ([[{}], []], "ListOfJsonValue"),
        ([[None, 1, None], [None], None], "ListOfLongOrNull"),
        ([[{"a": 1}, None]], "ListOfTXOrNull"),
        ([{f"k{n}": n or None for n in range(101)}], "MapOfStringToLongOrNull"),
        ([nested(30, 1, "a"), {"a": 2}], "JsonValue"),
        ([{"of": [{"of": [{"of": []}]}]}], "JsonValue"),
        ([nested(26, 1)], "TX"),
    ],
    ids=lambda it: f"{it!s:.30}",
)
@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_field_gets_a_type_that_holds_its_values(publish, run, dump, values, wanted, format):
    text = as_lines(numbered(values))
    version = publish(text, name="a.jsonl").stdout
    assert stored_type("x") == wanted
    assert len(schemas()) < 20
    assert json.dumps(dump(), sort_keys=True) == json.dumps(numbered(values), sort_keys=True)
    assert publish(text, name="a.jsonl").stdout == version
    dumped = run(f"dump store T --format {format}").stdout_bytes
    for flags in ("", "--alter"):
        assert publish(dumped, flags, f"b.{format}").stdout == version


def test_varied_objects_become_json_before_they_need_many_types(publish, dump):
    varied = {f"a{n}": {f"b{n}{m}": {f"c{m}": m} for m in range(20)} for n in range(20)}
    records = [{"id": 1, "x": {"varied": varied, "plain": {"n": 1}}}]
    assert "x.varied is read as JSON" in publish(as_lines(records), name="a.jsonl").stderr
    assert dump() == records and len(schemas()) < 10


def test_records_that_each_have_keys_of_their_own_are_refused(publish):
    text = as_lines({"id": n, f"k{n}": 1} for n in range(5000))
    assert "5,001 new fields" in publish(text, name="a.jsonl", exit_code=1).stderr


def test_ordinary_records_need_no_survey(publish, dump, monkeypatch):
    monkeypatch.delattr(JsonRows, "add_to")
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1)
    records = [
        {"id": 1, "n": 10**14, "tags": [], "labels": {}, "meta": {}},
        {"id": 2, "n": 1e-120, "tags": ["a"], "labels": {}, "meta": {"a": 1}},
    ]
    version = publish(as_lines(records), name="a.jsonl").stdout
    assert publish(as_lines(records), name="a.jsonl").stdout == version
    assert without_nulls(dump()) == without_nulls(records)


def test_the_endpoints_of_botocore(run, dump):
    path = distribution("botocore").locate_file("botocore/data/endpoints.json")
    shutil.copy(path, "a.json")
    version = run("publish store a.json --type T --key partition").stdout
    wanted = sorted(json.loads(path.read_bytes())["partitions"], key=lambda it: it["partition"])
    assert without_nulls(dump()) == without_nulls(wanted)
    assert len(schemas()) < 200
    assert run("publish store a.json --type T").stdout == version


def test_the_output_of_pip_inspect(run, dump):
    report = subprocess.check_output([sys.executable, "-m", "pip", "inspect"])
    run("publish store - --type T --key metadata_location", stdin=report)
    wanted = sorted(json.loads(report)["installed"], key=lambda it: it["metadata_location"])
    assert without_nulls(dump()) == without_nulls(wanted)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**65), 2**65)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.sampled_from(["", "5", "null", "2024-01-31", '\\"', "é\n"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "value", "key", ""]), inner, max_size=3)
    ),
    max_leaves=8,
)


@seeded
@options(25)
@given(st.lists(JSON, min_size=1, max_size=4), st.sampled_from([1, 1 << 20]))
def test_any_json_comes_back(publish, run, dump, monkeypatch, values, block_bytes):
    shutil.rmtree("store", ignore_errors=True)
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    text = as_lines(numbered(values))
    version = publish(text, name="a.jsonl").stdout
    assert without_nulls(by_id(dump())) == without_nulls(numbered(values))
    assert publish(text, name="a.jsonl").stdout == version
    assert publish(run("dump store T --format csv --raw").stdout, "").stdout == version


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (1, 2.5, "DOUBLE"),
        (1, 2**64 - 1, "WideInteger"),
        (1, "a", "JsonValue"),
        ({"a": 1}, [1], "JsonValue"),
        ([1], [None], "ListOfLongOrNull"),
        ([1], ["a"], "ListOfJsonValue"),
    ],
)
def test_alter_widens_a_field_for_a_value_that_needs_it(publish, dump, old, new, wanted):
    publish(as_lines([{"id": 0, "x": old}]), name="a.jsonl")
    text = as_lines([{"id": 1, "x": new}])
    assert "--alter" in publish(text, "--update", "a.jsonl", exit_code=1).stderr
    publish(text, "--update --alter", "a.jsonl")
    assert dump() == numbered([old, new]) and stored_type("x") == wanted


def test_alter_widens_a_table_s_integers_but_takes_no_word_for_a_number(publish, dump):
    publish("id,x\n0,1\n")
    assert publish("id,x\n1,2.5\n", "--update", exit_code=1).stderr.endswith("--alter\n")
    assert "becomes a float" in publish("id,x\n1,2.5\n", "--update --alter").stderr
    assert dump() == numbered([1, 2.5])
    assert "--alter --text x" in publish("id,x\n0,10A\n", "--alter", exit_code=1).stderr


@pytest.mark.parametrize("old", ["5", "2024-01-31"])
def test_alter_makes_text_of_a_column_that_text_names(publish, dump, old):
    publish(f"id,x\n0,{old}\n")
    publish("id,x\n0,007\n", "--alter --text x")
    assert dump() == numbered(["007"])


def test_alter_makes_text_of_a_path_that_text_names(publish, dump):
    publish('{"id": 0, "x": [{"a": 1, "b": 2}]}', name="a.jsonl")
    publish('{"id": 0, "x": [{"a": 1.50, "b": 2}]}', "--alter --text x.a", "a.jsonl")
    assert dump() == numbered([[{"a": "1.50", "b": 2}]])


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_alter_leaves_narrow_fields_whose_values_fit(publish, run, format):
    Path("schema.txt").write_text(
        "T @PrimaryKey(id) { int id; float x; ListOfInteger y; } "
        "ListOfInteger List<Integer>; Integer { int value; }"
    )
    version = publish('{"id": 1, "x": 0.1, "y": [2]}', "--schema schema.txt", "a.jsonl").stdout
    dumped = run(f"dump store T --format {format}").stdout
    assert publish(dumped, "--alter", f"b.{format}").stdout == version


@pytest.mark.parametrize("other", [1, [1, "a"]], ids=["parsed by Arrow", "surveyed"])
def test_a_stored_key_that_every_inner_object_lacks_is_null(publish, dump, other):
    publish(as_lines([{"id": 1, "x": [{"a": 1, "b": 2}], "y": other}]), name="a.jsonl")
    publish(as_lines([{"id": 1, "x": [{"a": 3}], "y": other}]), name="a.jsonl")
    assert dump()[0]["x"] == [{"a": 3, "b": None}]


def test_a_key_may_be_a_wide_integer(publish, run, dump):
    key = 2**64 - 1
    publish(as_lines([{"id": key}]), name="a.jsonl")
    publish('id\n"1,234,567"\n5.0\n', "--update")
    assert json.loads(run(f"get store T {key}").stdout) == {"id": key}
    assert "line 2" in publish("id\nabc\n", "--update", exit_code=1).stderr
    publish(f"id\n{key}\n", "--delete")
    assert dump() == [{"id": 5}, {"id": 1_234_567}]
