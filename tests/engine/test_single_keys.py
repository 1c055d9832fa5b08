"""A table whose key is one integer or one text has a lookup of its own."""

import gc
from dataclasses import dataclass

import pytest

import corrie
from corrie.store import MemoryStore


@corrie.record(key="id")
@dataclass
class Wide:
    id: int | None


@corrie.record(key="id")
@dataclass
class Narrow:
    id: corrie.Int32 | None


@pytest.mark.parametrize("model", [Wide, Narrow])
def test_only_the_keys_of_the_newest_version_are_found(model):
    edges = [sign * 2**bits + step for sign in (1, -1) for bits in (31, 63) for step in (-1, 0)]
    store = MemoryStore()
    with corrie.Producer(store, model) as producer:
        producer.publish([model(None)])
        with corrie.Consumer(store, follow=False) as consumer:
            live = consumer.table(model)
            for keys in ({None, 0}, {None, 1, -1, 2**31 - 1}, {0, 1}, {*range(-90, 90)}, {None}):
                producer.publish(map(model, keys))
                consumer.refresh()
                asked = [None, *range(-130, 130), *edges, 2**64, 2**200]
                assert {key for key in asked if key in live} == keys
                assert all(live[key].id == key for key in keys)
                assert not any(key in live for key in (True, False, 1.0, "1"))
            assert not gc.is_tracked(live[None])


@corrie.record(key="code")
@dataclass
class Coded:
    code: str | None


def test_text_is_found_whether_or_not_it_is_ascii():
    codes = [None, "", "a", "é", "\0", "seven77", "eight888", "x" * 40, "x" * 39 + "y"]
    with corrie.Producer(MemoryStore(), Coded) as producer:
        for kept in (codes, codes[::2], codes[1::2]):
            producer.publish(map(Coded, kept))
            table = producer.state[Coded]
            assert [table[code].code for code in [*codes, 0, b"a"] if code in table] == kept
