"""A dump of unions, tuples, trees and the like, in each format, is published back as no change."""

from dataclasses import dataclass
from datetime import date, time, timedelta, timezone
from decimal import Decimal
from typing import Any, Literal

import pytest

import corrie


@dataclass
class Leaf:
    kind: Literal["leaf"]
    since: date
    data: bytes


@dataclass
class Branch:
    kind: Literal["branch"]
    children: "list[Branch | Leaf]"


@dataclass
class Category:
    name: str
    parent: "Category | None"


LEAF = Leaf("leaf", date(2024, 1, 31), b"\xff")
CASES = {
    "json": (Any, [5, 5.0, "5", "", "null", "=a", 'a\\"b', None, {"a": [None, 10**30]}, [], True]),
    "json in a map": (dict[str, Any], [{"a": None, "b": "5", "c": {"d": 5}}, {}]),
    "plain union": (int | float | str | None, [5, 5.0, "5", "", " ", "[", None]),
    "union of records": (Branch | Leaf, [LEAF, Branch("branch", [LEAF, Branch("branch", [])])]),
    "tuple": (tuple[int, str, Decimal, timedelta], [(1, "a", Decimal("1.10"), timedelta(-1, 1))]),
    "tuples in a list": (list[tuple[str, float]], [[("a", float("inf"))], []]),
    "tree": (Category, [Category("b", Category("a", None))]),
    "time": (time | None, [time(9, 30), time.max, None]),
    "wide integer": (int | None, [2**64 - 1, -(2**63), 0, None]),
    "wide integers in a list": (list[int], [[2**64 - 1, -1]]),
    "null members": (list[date | None], [[None, date(2024, 1, 31)], []]),
    "null records": (list[Leaf | None], [[None, LEAF]]),
    "null values": (dict[int, str | None], [{1: None, 2: ""}]),
}


def published(annotation, values):
    cls = type("T", (), {"__annotations__": {"id": int, "x": annotation}})
    cls = corrie.record(key="id")(dataclass(cls))
    with corrie.Producer("store", cls) as producer:
        return producer.publish([cls(*it) for it in enumerate(values)])


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("case", CASES)
def test_a_dump_is_published_back_as_no_change(run, case, format):
    version = published(*CASES[case])
    dumped = run(f"dump store T --format {format}").stdout_bytes
    for flags in ("", "--alter"):
        assert run(f"publish store - --type T {flags}", stdin=dumped).stdout == f"{version}\n"


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_dump_as_text_keeps_the_offset_of_a_time(run, format):
    version = published(time, [time(9, 30, tzinfo=timezone(timedelta(hours=-3))), time(9, 30)])
    dumped = run(f"dump store T --format {format}").stdout_bytes
    assert run("publish store - --type T", stdin=dumped).stdout == f"{version}\n"


def test_text_in_a_table_needs_no_json_quotes_unless_it_is_json(publish, dump):
    published(Any, [1])
    publish('id,x\n1,10A\n2,10\n3,"""10"""\n4,\n', "")
    assert [it["x"] for it in dump()] == ["10A", 10, "10", None]
    assert "line 2" in publish("id,x\n1,{oops\n", "", exit_code=1).stderr
