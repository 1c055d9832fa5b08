import pytest

import corrie
from tests.engine.films import Film, ids

INDEXES = {
    Film: ["cast.name", ("year", "rating"), corrie.ByRange("year"), corrie.ByPrefix("title")]
}


def use_every_index(state):
    films = state[Film]
    assert 7 in films
    assert len(films.by("cast.name")["A7"]) == 8
    assert len(films.by("year", "rating")[1950, 5.0]) == len(films.by_range("year")[1950]) == 50
    assert ids(films.by_prefix("title")["film 4999"]) == [4999]


@pytest.mark.parametrize("threads", [1, 4])
def test_declared_indexes_are_ready_in_every_state(host, threads):
    with corrie.Consumer(host.store, follow=False, indexes=INDEXES, threads=threads) as consumer:
        for _ in range(2):
            before = consumer.metrics().bytes
            use_every_index(consumer.state)
            assert consumer.metrics().bytes == before
            host.retitle("New")
            consumer.refresh()


def test_an_index_that_was_used_once_is_ready_in_later_states_and_live(host):
    with corrie.Consumer(host.store, follow=False) as consumer:
        live = consumer.table(Film).by("title")
        before = consumer.metrics().bytes
        use_every_index(consumer.state)
        assert consumer.metrics().bytes["Film"] > before["Film"]
        host.retitle("New")
        before = consumer.refresh().sizes()
        use_every_index(consumer.state)
        assert ids(live["New"]) == [0]
        assert consumer.state.sizes() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"indexes": {Film: ["yaer"]}}, "indexes= does not fit the data: .* did you mean 'year'"),
        ({"indexes": ["Film.year"]}, "indexes= maps types to lists"),
        ({"threads": 0}, "threads= takes a count"),
    ],
)
def test_a_wrong_setting_fails_the_start(host, settings, message):
    with pytest.raises(corrie.CorrieError, match=message):
        corrie.Consumer(host.store, **settings)
