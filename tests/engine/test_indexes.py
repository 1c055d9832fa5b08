from dataclasses import replace
from datetime import date
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import corrie
from tests.engine.films import ADA, BOB, CY, FILMS, Actor, Film, ids
from tests.rounds import rounds


@pytest.fixture
def films(publish):
    return publish(FILMS)[1]


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("cast.name", "Ada", [1, 3]),
        ("cast.element.name.value", "Bob", [1, 2]),
        ("cast", 2, [1, 2]),
        ("cast", BOB, [1, 2]),
        ("cast.name", "Nobody", []),
        ("cast.name", 7, []),
        ("genres", "war", [1, 2]),
        ("weeks", "de", [2]),
        ("weeks.key", "fr", [1, 2]),
        ("weeks.value", 3, [1, 2]),
        ("year", None, [5]),
        ("rating", 0.0, [2, 5]),
        ("opened", date(1999, 1, 2), [3]),
        ("opened.year", 1969, [4]),
    ],
)
def test_by_gives_each_matching_record_once(films, path, value, expected):
    assert sorted(ids(films.by(path)[value])) == expected
    assert (value in films.by(path)) == bool(expected)


def test_paths_through_one_collection_stay_on_one_member(films):
    index = films.by("cast.name", "cast.id", "genres")
    assert ids(index["Ada", 3, "war"]) == [1]
    assert index["Ada", 2, "war"] == []
    assert ids(films.by("weeks.key", "weeks.value")["fr", 3]) == [1]


def test_select_gives_the_matching_members(films):
    assert set(films.by("cast.name", select="cast")["Ada"]) == {ADA, CY}
    assert set(films.by("year", select="cast")[1977]) == {ADA, BOB, CY}
    assert sorted(films.by("cast.id", select="genres")[2]) == ["road", "war"]


def test_a_unique_index_gives_one_record_or_says_why_not(films):
    assert films.by("title", unique=True)["Star"].id == 5
    assert films.by("title", unique=True).get("Moon") is None
    with pytest.raises(KeyError, match="no Film by title 'Moon'"):
        films.by("title", unique=True)["Moon"]
    with pytest.raises(corrie.CorrieError, match="not unique: 2 have 'war'"):
        films.by("genres", unique=True)["war"]


def test_a_range_is_half_open_and_in_order(films):
    years = films.by_range("year")
    assert ids(years[1990:2000]) == ids(years[1989.5:1999.5]) == [2, 3]
    assert ids(years[:1990]) == ids(years[1977]) == [1]
    assert ids(years[:]) == ids(years[-(2**70) : float("inf")]) == [1, 2, 3, 4]
    assert years[2000:1990] == years[1977.5] == years[2**70 :] == []
    assert ids(films.by_range("rating")[:9])[::3] == [4, 1]
    assert ids(films.by_range("opened")[date(1969, 12, 31) : date(1999, 1, 2)]) == [4, 1]
    assert ids(films.by_range("title")["Star":"Straße"]) == [5, 1]


def test_a_prefix_ignores_case_unless_told_not_to(films):
    assert ids(films.by_prefix("title")["star"]) == [5, 1]
    assert ids(films.by_prefix("title")["STAR W"]) == [1]
    assert ids(films.by_prefix("title")["straß"]) == [3, 2]
    assert ids(films.by_prefix("title", fold=False)["ST"]) == [2]
    assert len(films.by_prefix("title")[""]) == 5


def test_a_prefix_by_word_needs_every_word(films):
    words = films.by_prefix("title", words=True)
    assert sorted(ids(words["sta"])) == [1, 4, 5]
    assert ids(words["star, LO"]) == [4]
    assert ids(words["ster"]) == [2]


def test_the_longest_match_is_the_longest_value_that_starts_the_text(films):
    titles = films.by_prefix("title")
    assert ids(titles.longest("star wars: the sequel")) == [1]
    assert ids(titles.longest("star war")) == [5]
    assert titles.longest("sta") == []


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda films: films.by("cast.nmae"), "Actor has no stored field 'nmae'; did you mean"),
        (lambda films: films.by("year.month"), "goes on past a value"),
        (lambda films: films.by(), "needs a path"),
        (lambda films: films.by(["year"]), "each path as text"),
        (lambda films: films.by("title", select="year"), "is stored in its record"),
        (lambda films: films.by_prefix("year"), "Film.year is not text"),
        (lambda films: films.by_range("year")["a":], "is int, so it cannot be compared"),
        (lambda films: films.by_range("year")[1:9:2], "no step"),
    ],
)
def test_a_wrong_path_or_bound_is_named(films, use, message):
    with pytest.raises(corrie.CorrieError, match=message):
        use(films)


@pytest.mark.soak
def test_every_index_equals_a_scan_in_every_state_old_ones_too(publish):
    random = Random(5)
    names = [random.choice(["Al", "al", "Éa", "Bo b"]) + str(n % 9) for n in range(60)]

    def film(key):
        cast = [Actor(n, names[n]) for n in random.sample(range(60), random.randrange(4))]
        return Film(key, random.choice(names), random.randrange(-20, 20), cast=cast)

    producer, _ = publish([film(key) for key in range(3000)])
    states = [producer.state]
    for step in range(rounds(40, 1000)):
        actor = random.choice(producer.state[Actor].records())
        names[actor.id] = f"Al{step}"
        with producer.update() as update:
            update.put(replace(actor, name=names[actor.id]))
            update.put_all(film(random.randrange(3200)) for _ in range(random.choice([1, 5, 90])))
            update.delete_all(Film, random.sample(range(3200), 5))
        states.append(producer.state)
        if step == 10:  # From here on they are inherited; older states must build their own.
            assert_indexes_equal_a_scan(producer.state[Film], names[0])
    for state in random.sample(states, rounds(8, 200)):
        assert_indexes_equal_a_scan(state[Film], random.choice(names))


def assert_indexes_equal_a_scan(films, name):
    rows = [corrie.to_dict(film) for film in films.records()]

    def scan(matches):
        return sorted(row["id"] for row in rows if matches(row))

    assert sorted(ids(films.by("cast.name")[name])) == scan(
        lambda row: any(actor["name"] == name for actor in row["cast"])
    )
    assert sorted(ids(films.by_prefix("cast.name")[name[:3]])) == scan(
        lambda row: any(a["name"].casefold().startswith(name[:3].casefold()) for a in row["cast"])
    )
    ranged = films.by_range("year")[-3:4]
    assert sorted(ids(ranged)) == scan(lambda row: -3 <= row["year"] < 4)
    assert [film.year for film in ranged] == sorted(film.year for film in ranged)


@pytest.mark.parametrize("year", [1989.5, np.float32(1989.5), Fraction(3979, 2), float("inf")])
def test_no_integer_equals_a_number_that_is_not_whole(films, year):
    assert not films.by_range("year")[year]
