"""Objects that copying and mocking libraries make without `__init__`, or that have no data yet."""

import sys

import pytest

import corrie
from corrie.store.backends.memory import MemoryStore
from corrie.stream import Pipeline
from tests.engine.films import FILMS, Film


@pytest.fixture
def consumer():
    store = MemoryStore()
    with corrie.Producer(store, Film) as producer:
        producer.publish(FILMS)
    with corrie.Consumer(store, follow=False) as consumer:
        yield consumer


def blank_like(thing):
    return type(thing).__new__(type(thing))


def test_a_view_cannot_be_made_without_its_data(consumer):
    film = consumer.state[Film][1]
    for view in (film, film.cast, film.genres, film.weeks):
        with pytest.raises(corrie.CorrieError, match="a view comes from a table"):
            blank_like(view)
    with pytest.raises(TypeError):
        blank_like(consumer.state[Film].records())


def test_a_view_holds_its_data_for_as_long_as_it_lives(consumer):
    table = consumer.state[Film]
    data = table.data
    table[1]  # The first lookup builds the index, which holds the data too.
    before = sys.getrefcount(data)
    views = [table[1], table[1].cast]
    assert sys.getrefcount(data) == before + len(views)
    views.clear()
    assert sys.getrefcount(data) == before


def test_a_blank_table_refuses_a_lookup(consumer):
    with pytest.raises(corrie.CorrieError, match="a table comes from a state"):
        blank_like(consumer.state[Film])[1]
    with pytest.raises(corrie.CorrieError, match="no version is loaded"):
        blank_like(consumer.table(Film))[1]


@pytest.mark.parametrize("event", [{"x": 1}, None])
def test_a_pipeline_that_skipped_its_init_refuses_events(event):
    class Forgetful(Pipeline):
        def __init__(self):
            pass

    with pytest.raises(corrie.CorrieError, match="must call that of Pipeline"):
        Forgetful().add(event)


def test_a_live_table_can_be_shown_before_the_first_load():
    with corrie.Consumer(MemoryStore(), wait=False) as consumer:
        table = consumer.table(Film)
        assert (repr(table), table._repr_html_()) == ("<live Table, not loaded yet>", None)
