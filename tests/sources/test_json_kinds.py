"""A JSON value of another kind than its stored field is kept, refused or reported."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

import corrie
from tests.sources.test_json import as_lines
from tests.sources.test_json_types import numbered

INTO_TEXT = [
    (None, {"a": 1, "b": 2}, "x"),
    (None, 5, "x"),
    ("a", True, "x"),
    ("a", [1.5], "x"),
    ([], [{"a": 1}], "x"),
    ({"a": None}, {"a": 5}, "x.a"),
]
CONVERTED = [
    (1, "5", 5),
    (1, "N/A", None),
    (1, "", None),
    (1.5, "2.5", 2.5),
    (True, 1, True),
    (True, "no", False),
    ([1], ["5"], [5]),
    ({"a": 1}, {"a": "N/A"}, {"a": None}),
]


@pytest.fixture
def second(publish):
    """Publishes one record, and then another as an update."""

    def second(old, new, flags="", exit_code=0):
        publish(as_lines([{"id": 0, "x": old}]), name="a.jsonl")
        text = as_lines([{"id": 1, "x": new}])
        return publish(text, f"--update {flags}", "a.jsonl", exit_code).stderr

    return second


@pytest.mark.parametrize(("old", "new"), [it[:2] for it in INTO_TEXT + CONVERTED])
def test_alter_keeps_a_value_of_another_kind(second, dump, old, new):
    assert "is read as JSON" in second(old, new, "--alter")
    assert json.dumps(dump()) == json.dumps(numbered([old, new]))


@pytest.mark.parametrize(("old", "new", "path"), INTO_TEXT)
def test_stored_text_refuses_other_kinds(second, old, new, path):
    error = second(old, new, exit_code=1)
    assert "line 1" in error and "--alter" in error and f"--text {path} " in error


@pytest.mark.parametrize("flags", ["--text x", "--alter --text x"])
def test_stored_text_that_text_names_takes_any_value(second, dump, flags):
    second(None, {"a": 1}, flags)
    assert dump() == numbered([None, '{"a":1}'])


@pytest.mark.parametrize(("old", "new", "read"), CONVERTED)
def test_a_converted_value_gets_a_note(second, dump, old, new, read):
    assert second(old, new).count("--alter") == 1
    assert json.dumps(dump()) == json.dumps(numbered([old, read]))


def test_a_field_s_one_note_shows_the_value_that_is_lost(publish):
    publish(as_lines(numbered([1])), name="a.jsonl")
    notes = publish(as_lines(numbered(["5", "N/A", "6", ""])), "", "a.jsonl").stderr
    assert notes.count("--alter") == 1 and "'N/A' in x is read as null" in notes


@pytest.mark.parametrize("word", ["N/A", ""])
def test_a_word_among_dates_is_reported_or_refused(publish, word):
    publish("id,x\n0,2024-01-31\n")
    text = as_lines(numbered([word]))
    assert "--alter --text x" in publish(text, "--alter", "a.jsonl", exit_code=1).stderr
    assert "is read as null; --alter --text x" in publish(text, "", "a.jsonl").stderr


def test_alter_makes_no_json_of_a_key(publish):
    publish('{"id": 1}', name="a.jsonl")
    assert "--text id" in publish('{"id": "2"}', "--alter", "a.jsonl", exit_code=1).stderr


@pytest.mark.parametrize("new", [[], [1], [["a", 1]]])
def test_alter_takes_no_list_for_a_map_with_text_keys(second, dump, new):
    old = {f"k{n}": n for n in range(101)}
    second(old, new, "--alter")
    assert dump() == numbered([old, new])


@pytest.mark.parametrize("flags", ["", "--alter"])
def test_what_dump_writes_is_no_other_kind(publish, run, flags):
    @corrie.record(key="id")
    @dataclass
    class T:
        id: int
        by_number: dict[int, float]
        by_flag: dict[bool, int]
        by_pair: dict[tuple[int, int], str]
        ratio: float
        day: date
        at: datetime
        span: timedelta
        price: Decimal
        data: bytes

    nan, at = float("nan"), datetime(2024, 1, 31, tzinfo=UTC)
    maps = {1: float("-inf")}, {True: 2**63 - 1}, {(1, 2): "a"}
    with corrie.Producer(Path("store"), T) as producer:
        producer.publish([T(1, *maps, nan, at.date(), at, timedelta(1), Decimal("1.10"), b"\xff")])
    wide = json.loads(run("dump store T").stdout) | {"wide": 2**64 - 1}
    version = publish(json.dumps(wide), "--alter", "a.jsonl").stdout
    result = publish(run("dump store T").stdout, flags, "a.jsonl")
    assert result.stdout == version and "read as" not in result.stderr
