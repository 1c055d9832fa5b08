import pytest

from corrie.errors import SchemaError
from corrie.schema.evolve import evolve
from corrie.schema.text import parse_schemas

MOVIES = """
    Movie @PrimaryKey(id) { long id; Cast cast; }
    Cast Set<Actor> @HashKey(name);
    Actor { String name; int born; }
    String { string value; }
"""
AWARDS = "Award @PrimaryKey(winner.born) { Actor winner; Year year; } Year { int value; }"


def evolved(given, stored=MOVIES, stored_roots=("Movie",), drop=()):
    return evolve(parse_schemas(stored), stored_roots, parse_schemas(given), ["Movie"], drop)


def test_reordered_fields_and_a_respelt_hash_key_are_no_change():
    given = MOVIES.replace("String name; int born;", "int born; String name;")
    assert evolved(given.replace("(name)", "(name.value)")) == (parse_schemas(MOVIES), {"Movie"})


def test_fields_types_and_primary_keys_may_come_and_go():
    given = "Movie @PrimaryKey(id, year) { Year year; long id; } Year { int value; }"
    assert evolved(given, drop=["Movie.cast"]) == (parse_schemas(given), {"Movie"})


def test_a_root_that_is_not_given_is_kept_with_its_types_in_their_given_form():
    given = MOVIES.replace("int born;", "int born; int died;")
    schemas, roots = evolved(given, MOVIES + AWARDS, ["Movie", "Award"])
    assert (schemas, roots) == (parse_schemas(given + AWARDS), {"Movie", "Award"})


def test_a_dropped_root_takes_along_what_only_it_needed():
    result = evolved(MOVIES, MOVIES + AWARDS, ["Movie", "Award"], drop=["Award", "GoneAlready"])
    assert result == (parse_schemas(MOVIES), {"Movie"})
    with pytest.raises(SchemaError, match="both given and in drop="):
        evolved(MOVIES, drop=["Movie"])


def test_a_kept_root_cannot_lose_the_field_of_its_key():
    with pytest.raises(SchemaError, match=r"'winner\.born' of Award"):
        evolved(
            MOVIES.replace("int born;", ""), MOVIES + AWARDS, ["Movie", "Award"], ["Actor.born"]
        )
