"""Java Hollow reads JSON, unions and trees, and follows a chain across changes of type."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any

import pytest

import corrie
from corrie import Float32, HashKey, Inline, Int32
from tests.forms.support import row_of
from tests.forms.test_round_trips import CASES, Cat, Dog, Kitten, Tree


@dataclass
class RankedTree:
    label: str
    children: list["RankedTree"]
    rank: int = 7


corrie.record(RankedTree, name="Tree")

CHANGES = {
    "Int32 to int": (Int32, 5, int, 2**40),
    "Float32 to float": (Float32, 0.5, float, 0.1),
    "int to float": (int, 5, float, 0.5),
    "inline to text": (Inline[str], "a", str, "b"),
    "text to JSON": (str, "a", Any, {"a": 1}),
    "int to a union": (int, 5, int | str, "5"),
    "another option": (int | Cat, Cat("a"), int | Cat | Dog, Dog("b", [])),
    "list of wider": (list[Int32], [1, 2], list[float], [0.5]),
    "map with wider keys": (dict[Int32, str], {1: "a"}, dict[int, str], {2**40: "b"}),
    "huge integer": (int, 5, int, 2**64 - 1),
    "huge integer in a union": (int | str, 5, int | str, 2**64 - 1),
    "huge integer in a tuple": (tuple[int, str], (5, "a"), tuple[int, str], (2**63, "b")),
    "None in a list": (list[int], [1], list[int | None], [None]),
    "subclass": (Cat, Cat("a"), Cat, Kitten("b")),
    "field in a tree": (Tree, Tree("a", [Tree("b", [])]), RankedTree, RankedTree("c", [])),
    "text to int": (str, "a", int, 5),
    "float to int": (float, 0.5, int, 5),
    "record to list": (Cat, Cat("a"), list[str], ["b"]),
}
NO_WIDENINGS = ("text to int", "float to int", "record to list")


def test_a_store_with_every_form(java, tmp_path):
    fields = [(f"x{n}", annotation) for n, (annotation, _) in enumerate(CASES.values())]
    row = corrie.record(make_dataclass("Row", [("id", int), *fields]), key="id")
    rows = [row(n, *(values[n % len(values)] for _, values in CASES.values())) for n in range(8)]
    states = []
    with corrie.Producer(tmp_path, row, snapshot_every=2) as producer:
        for records in (rows, rows[3:], rows[:1], rows):
            producer.publish(records)
            states.append(producer.state)
    java.check(tmp_path, states)


def test_a_set_whose_hash_key_changes_and_changes_back(java, tmp_path):
    states = []
    for lives, path in enumerate(["name", "lives", "name", "lives"]):
        row = row_of(Annotated[set[Cat], HashKey(path)])
        with corrie.Producer(tmp_path, row) as producer:
            producer.publish([row(1, [Cat("a", lives), Cat("b")])])
            states.append(producer.state)
    for start in range(len(states)):
        java.trail(tmp_path, states[start:] + states[-2::-1])
    assert corrie.verify(tmp_path).ok


@pytest.mark.parametrize("change", CHANGES)
def test_a_running_consumer_sees_no_wrong_value_and_a_new_one_the_right(java, tmp_path, change):
    before, old_value, after, new_value = CHANGES[change]
    old, new = row_of(before, ("name", str)), row_of(after, ("name", str))
    states = []

    def put(producer, cls, value, keys):
        with producer.update() as update:
            update.put_all(cls(key, value, f"name {key} {len(states)}") for key in keys)
        states.append(producer.state)

    with corrie.Producer(tmp_path, old) as producer:
        put(producer, old, old_value, range(4))
        put(producer, old, old_value, [3, 4])
    with corrie.Producer(tmp_path, new) as producer:
        if change in NO_WIDENINGS:
            producer.publish([new(key, new_value, "whole") for key in range(2, 6)])
            states.append(producer.state)
        for keys in ([1, 5], [0, 6], [1, 2]):  # The later ones reuse ordinals.
            put(producer, new, new_value, keys)
    with corrie.Producer(tmp_path) as producer:
        for state in (states[0], states[-2], states[1]):
            producer.rollback(state.version)
            states.append(producer.state)

    assert states[1].schemas != states[2].schemas
    for start, state in enumerate(states):
        java.walk(tmp_path, [state])
        java.trail(tmp_path, states[start:] + states[-2::-1])
    # What did not change is still seen, and so is a field that has its first type again.
    views = java.trail(tmp_path, states)
    assert all(it["name"] is not None for view in views for it in view["Row"].values())
    assert all(it["x"] is not None for it in views[-1]["Row"].values())
