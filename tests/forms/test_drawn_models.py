"""Random classes of every kind, with random values, come back exactly as they went in."""

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import corrie
from corrie.store.backends.memory import MemoryStore
from tests.drawn import options, seeded
from tests.forms.support import publish, put, state_of
from tests.model.drawing import Kinds
from tests.model.kinds import FLAVOURS, Plain, Scope, Struct, exact
from tests.rounds import rounds

pytestmark = pytest.mark.soak


def drawn_records(data, *, portable):
    kinds, scope = Kinds(data.draw, portable=portable), Scope({})
    fields = (("id", Plain("id", int, st.just(0))), *kinds.fields(3).items())
    row = Struct("Row", fields, kinds.one_of(FLAVOURS), key=("id",))
    note(repr(row))
    drawn = data.draw(st.lists(row.values(), min_size=1, max_size=3))
    return row.hint(scope), [row.make(it | {"id": n}, scope) for n, it in enumerate(drawn)]


def assert_holds(store, cls, records):
    table = state_of(store)[cls]
    views = [table[key] for key in range(len(table))]
    assert exact(views) == exact(records)
    assert exact(corrie.to_object(views)) == exact(records)


@seeded
@options(rounds(25, 3000))
@given(data=st.data())
def test_objects(data):
    cls, records = drawn_records(data, portable=False)
    whole, updated = MemoryStore(), MemoryStore()
    version = publish(whole, cls, records)
    assert_holds(whole, cls, records)
    assert publish(whole, cls, records) == version
    assert publish(whole, cls, state_of(whole)[cls].values()) == version
    for record in records:
        put(updated, cls, record)
    assert_holds(updated, cls, records)


@seeded
@options(rounds(25, 3000))
@given(data=st.data())
def test_dicts_and_arrow(data):
    cls, records = drawn_records(data, portable=True)
    store = MemoryStore()
    version = publish(store, cls, records)
    for model in (cls, "Row"):
        table = state_of(store)[model]
        for rows in (corrie.to_dict(table.records()), table.to_arrow()):
            with corrie.Producer(store, model) as producer:
                published = producer.publish(rows)
            assert_holds(store, cls, records)
            assert published == version
