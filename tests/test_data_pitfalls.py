"""Awkward values and keys come back exactly, or are refused by name."""

import math
import os
import subprocess
import sys
from dataclasses import dataclass, make_dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

import corrie
from corrie import Float32, Inline, Int32
from tests.producer.movies import Actor

each_input = pytest.mark.parametrize("form", ["objects", "dicts", "arrow"])


def row_of(annotation):
    return corrie.record(make_dataclass("Row", [("id", int), ("x", annotation)]), key="id")


def as_input(form, row, pairs):
    if form == "arrow":
        keys, values = zip(*pairs, strict=True)
        kind = pa.map_(pa.string(), pa.int64()) if isinstance(values[0], dict) else None
        return pa.table({"id": keys, "x": pa.array(values, kind)})
    return [row(*pair) if form == "objects" else vars(row(*pair)) for pair in pairs]


def loaded(store, cls):
    with corrie.Consumer(store, follow=False) as consumer:
        return consumer.state[cls]


@each_input
@pytest.mark.parametrize(("annotation", "smallest"), [(int, -(2**63)), (Int32, -(2**31))], ids=str)
@pytest.mark.parametrize("in_list", [False, True])
def test_the_number_that_stands_for_null_is_held(tmp_path, form, annotation, smallest, in_list):
    row = row_of(list[annotation] if in_list else annotation | None)
    pairs = [(key, [n] if in_list else n) for key, n in enumerate((smallest + 1, smallest, 5))]
    with corrie.Producer(tmp_path, row) as producer:
        producer.publish(as_input(form, row, pairs[:1]))
        producer.publish(as_input(form, row, pairs))
    assert [(key, it.x) for key, it in sorted(loaded(tmp_path, row).items())] == pairs


def test_zero_negative_and_huge_keys_are_found_after_a_snapshot_and_a_delta(tmp_path):
    row = row_of(int)
    keys = [0, -1, 1, -(2**63) + 1, 2**63 - 1, 2**62, -(2**32), 2**32, *range(-400, -2)]
    with corrie.Producer(tmp_path, row) as producer:
        producer.publish(row(key, key) for key in keys[::2])
        with corrie.Consumer(tmp_path, follow=False) as consumer:
            assert [consumer.state[row][key].x for key in keys[::2]] == keys[::2]
            assert not any(key in consumer.state[row] for key in keys[1::2])
            with producer.update() as update:
                update.put_all(row(key, key) for key in keys[1::2])
            consumer.refresh()
            assert [consumer.state[row][key].x for key in keys] == keys


@each_input
@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (float, [math.nan, -0.0, 0.0, math.inf, -math.inf]),
        (Float32, [math.nan, -0.0, 0.0, math.inf]),
        (str, ["", "\0"]),
        (Inline[str], ["", "\0"]),
        (bytes, [b"", b"\0"]),
        (bool, [False]),
        (list[float], [[], [math.nan, -0.0, 0.0]]),
    ],
    ids=["float", "Float32", "str", "Inline", "bytes", "bool", "list"],
)
def test_empty_and_odd_values_are_themselves_and_no_change(tmp_path, form, annotation, values):
    row, pairs = row_of(annotation | None), list(enumerate([*values, None]))
    with corrie.Producer(tmp_path, row) as producer:
        version = producer.publish(as_input(form, row, pairs))
        assert producer.publish(as_input(form, row, pairs)) == version
    with corrie.Producer(tmp_path, row) as producer:
        assert producer.publish(as_input("objects", row, pairs)) == version
    table = loaded(tmp_path, row)
    assert repr([(key, table[key].x) for key, _ in pairs]) == repr(pairs)


@each_input
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[str], ["a", None]),
        (set[int], {None, 1}),
        (dict[str, int], {"a": None}),
    ],
    ids=["list", "set", "map"],
)
def test_none_in_a_collection_of_required_members_names_type_field_and_key(
    tmp_path, form, annotation, value
):
    row = row_of(annotation)
    with (
        corrie.Producer(tmp_path, row) as producer,
        pytest.raises(corrie.DataError, match=r"Row\.x.* key 42 is None"),
    ):
        producer.publish(as_input(form, row, [(42, value)]))


PUBLISH_SHUFFLED = """
import dataclasses, datetime, random, sys, corrie

@corrie.record(key="id")
@dataclasses.dataclass
class Row:
    id: str
    tags: set[str]
    counts: dict[str, int]
    times: list[datetime.datetime]

naive = datetime.datetime(2024, 3, 31, 1, 30)
times = [naive, naive.replace(tzinfo=datetime.UTC)]
rows = []
for n in range(40):
    tags = {f"tag {i}" for i in range(n)}
    rows.append(Row(str(n), tags, {tag: len(tag) for tag in tags}, times))
random.Random(sys.argv[2]).shuffle(rows)
with corrie.Producer(sys.argv[1], Row) as producer:
    print(producer.publish(rows))
"""


def test_shuffled_rows_under_another_hash_seed_and_time_zone_are_no_change(tmp_path):
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", PUBLISH_SHUFFLED, tmp_path, seed],
            env={**os.environ, "PYTHONHASHSEED": seed, "TZ": zone},
        )
        for seed, zone in [("1", "Europe/London"), ("2", "Asia/Kathmandu")]
    )
    assert int(first) == int(second)


def test_a_numpy_key_is_found_and_one_of_the_wrong_type_is_absent(tmp_path):
    row = row_of(str)
    with corrie.Producer(tmp_path, row) as producer:
        producer.publish([row(np.int16(42), "a")])
    table = loaded(tmp_path, row)
    assert table[np.int64(42)].x == table[np.uint8(42)].x == "a"
    assert table.get_many(np.array([42, 43])) == [row(42, "a"), None]
    for key in ("42", 2**70):
        assert key not in table
        assert table.get(key) is None
        with pytest.raises(KeyError, match=rf"Row.*{key!r}.*\bint\b") as caught:
            table[key]
        assert isinstance(caught.value, corrie.CorrieError)


@corrie.record(key="id")
@dataclass
class Movie:
    id: int
    cast: list[Actor]


def test_a_shared_child_never_has_two_records(tmp_path):
    ada = Actor(77, "Ada")
    renamed = replace(ada, name="Ada L.")
    with corrie.Producer(tmp_path, Movie) as producer:
        producer.publish([Movie(1, [ada]), Movie(2, [ada])])
        with pytest.raises(corrie.DataError, match=r"Actor.*77"), producer.update() as update:
            update.put(Movie(1, [renamed]))
        assert list(loaded(tmp_path, Actor).records()) == [ada]
        with producer.update() as update:
            update.put(renamed)
    assert list(loaded(tmp_path, Actor).records()) == [renamed]
    assert dict(loaded(tmp_path, Movie)) == {n: Movie(n, [renamed]) for n in (1, 2)}
