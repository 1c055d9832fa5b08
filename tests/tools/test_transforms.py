import pytest

import corrie
from corrie import tools
from tests.engine.films import Actor, Film, ids


def test_a_filter_keeps_nothing_that_its_records_do_not_need(chain):
    small = tools.filter(chain.states[0], {Film: lambda film: film.year == 1990})
    assert small[Film][2] == chain.states[0][Film][2]
    assert (list(small[Film]), list(small[Actor])) == ([2], [2])
    narrow = tools.filter(chain.states[0], include=["Film.cast"])
    assert {text.value for text in narrow["String"].records()} == {"Ada", "Bob"}
    assert corrie.to_dict(narrow["Film"][4]) == {"id": 4, "cast": []}
    with pytest.raises(corrie.CorrieError, match="Actor is not a root type"):
        tools.filter(chain.states[0], {Actor: bool})


def test_the_parts_of_a_split_combine_to_the_whole(chain):
    parts = tools.split(chain.states[0], {Film: lambda film: film.id % 2})
    assert {part: sorted(state[Film]) for part, state in parts.items()} == {1: [1, 3, 5], 0: [2, 4]}
    assert (
        list(tools.compare(chain.states[0], tools.combine(*parts.values()), types=[Film, Actor]))
        == []
    )


def test_in_a_combination_the_earlier_state_wins_wherever_a_key_is_held(chain):
    both = tools.combine(chain.states[3], chain.states[0])
    assert sorted(ids(both[Film].records())) == [1, 2, 3, 4, 5, 6]
    assert [actor.name for actor in both[Film][1].cast] == ["Ada", "Rob", "Ada"]
    assert both.verify() == []
    with pytest.raises(corrie.CorrieError, match="filter them to the same fields"):
        tools.combine(chain.states[0], tools.filter(chain.states[0], exclude=["Film.year"]))


def test_publishing_a_result_again_gives_only_its_difference(chain, tmp_path):
    with corrie.Producer(tmp_path / "old-films") as producer:
        for state in chain.states[:2]:
            producer.publish(tools.filter(state, {Film: lambda film: (film.year or 0) < 2000}))
        assert producer.last_cycle.counts["Film"] == (1, 1)
        with pytest.raises(corrie.CorrieError, match="allow_empty"):
            producer.publish(tools.filter(chain.states[0], {Film: lambda film: False}))
    assert corrie.Consumer(tmp_path / "old-films", follow=False).state[Film][1].rating == 9.0
