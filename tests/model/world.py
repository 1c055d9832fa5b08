"""What a dataset of movies, reviews and the actors in them should hold, kept in plain dicts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from uuid import UUID

from hypothesis import strategies as st

import corrie
from tests.model.kinds import (
    ACTOR_IDS,
    FLAVOURS,
    HeldActor,
    Many,
    Map,
    Maybe,
    Mentors,
    Plain,
    Scope,
    Struct,
    exact,
)

_ID = Plain("id", int, st.just(0))


@dataclass(frozen=True, eq=False)
class Key:
    """A primary key, with a different value for each number."""

    parts: dict[str, tuple[Any, Callable]]

    def kinds(self):
        return {name: Plain("id", hint, st.none()) for name, (hint, _) in self.parts.items()}

    def fields(self, number):
        return {name: value(number) for name, (_, value) in self.parts.items()}

    def value(self, number):
        values = tuple(self.fields(number).values())
        return values if len(values) > 1 else values[0]


KEYS = [
    Key({"id": (int, lambda n: (-1) ** n * n**6)}),
    Key({"id": (int, lambda n: 2**64 - 1 if n == 7 else n)}),
    Key({"id": (str, lambda n: "é" * (n % 3) + str(n))}),
    Key({"id": (UUID, lambda n: UUID(int=n << 62 | 1))}),
    Key(
        {"id": (corrie.Inline[str], lambda n: "x" * (n % 2)), "n": (corrie.Int32, lambda n: n // 2)}
    ),
]


@dataclass(frozen=True)
class Types:
    """The classes of one release of the producer."""

    key: Key
    actor: Struct
    movie: Struct
    actor_is_root: bool
    narrower: tuple = field(default=(), compare=False, repr=False)
    """The earlier releases that widen to this one."""

    @classmethod
    def drawn(cls, kinds):
        key, held = kinds.one_of(KEYS), HeldActor()
        fields = {"id": _ID} | kinds.fields(1, hashed=True)
        fields |= kinds.one_of([{}, {"mentors": Mentors()}])
        actor = Struct("Actor", tuple(fields.items()), kinds.one_of(FLAVOURS[:4]), key=("id",))
        casts = [Maybe(held), Many(tuple, held), Many(frozenset, held), Map(held, held)]
        fields = key.kinds() | kinds.fields(2, held=True) | {"cast": kinds.one_of(casts)}
        fields["shared"] = Maybe(kinds.struct("Shared", 1))
        shards = kinds.one_of([None, 1, 4])
        movie = Struct("Movie", tuple(fields.items()), key=tuple(key.parts), shards=shards)
        return cls(key, actor, movie, kinds.draw(st.booleans()))

    @cached_property
    def review(self):
        """A second root, which has the types of one of a movie's fields."""
        fields = (("id", _ID), ("shared", dict(self.movie.fields)["shared"]))
        return Struct("Review", fields, key=("id",))

    @cached_property
    def scope(self):
        return Scope({}, self.actor)

    def class_of(self, struct):
        return struct.hint(self.scope)

    def roots(self):
        structs = [self.movie, self.review, *([self.actor] if self.actor_is_root else [])]
        return [self.class_of(struct) for struct in structs]


@dataclass(frozen=True)
class World:
    types: Types
    actors: dict
    """The drawn value of every actor, stored or not, by id."""
    movies: dict
    """The drawn value of each stored movie, by number."""
    reviews: dict
    rooted: frozenset = frozenset()
    """The actors that stay without a movie, as records of a root type do."""

    @classmethod
    def drawn(cls, kinds):
        types = Types.drawn(kinds)
        return cls(types, dict.fromkeys(ACTOR_IDS, kinds.draw(types.actor.values())), {}, {})

    @property
    def movie_class(self):
        return self.types.class_of(self.types.movie)

    @property
    def actor_class(self):
        return self.types.class_of(self.types.actor)

    def with_fields(self, fields):
        """The movies keep their values in those fields that keep their kind."""
        movie = self.types.movie.with_fields(fields)
        same = dict(set(movie.fields) & set(self.types.movie.fields))
        movies = {
            n: {name: value for name, value in drawn.items() if name in same}
            for n, drawn in self.movies.items()
        }
        return replace(self, types=replace(self.types, movie=movie, narrower=()), movies=movies)

    def with_movies(self, movies):
        world = replace(self, movies=movies)
        return replace(world, rooted=world.stored_actors()) if self.types.actor_is_root else world

    def make_actor(self, actor_id):
        drawn = self.actors[actor_id]
        mentors = [n for n in drawn.get("mentors", ()) if n < actor_id]  # So there is no cycle.
        return self._make(self.types.actor, drawn | {"id": actor_id, "mentors": mentors})

    def make_movie(self, number, drawn):
        return self._make(self.types.movie, drawn | self.types.key.fields(number))

    def make_movies(self):
        return [self.make_movie(number, drawn) for number, drawn in self.movies.items()]

    def make_reviews(self):
        return [self._make(self.types.review, it | {"id": n}) for n, it in self.reviews.items()]

    def _make(self, struct, drawn):
        return struct.make(drawn, replace(self.types.scope, make_actor=self.make_actor))

    def held_actors(self):
        """The ids of the actors within records, but for any that a map has overwritten."""
        found = set()
        for drawn in {id(drawn): drawn for drawn in self.movies.values()}.values():
            _find_actors(self.make_movie(0, drawn), self.actor_class, found)
        for actor_id in self.rooted:
            _find_actors(getattr(self.make_actor(actor_id), "mentors", ()), self.actor_class, found)
        return frozenset(found)

    def stored_actors(self):
        return self.rooted | self.held_actors()

    def expected(self):
        movies = zip(self.movies, self.make_movies(), strict=True)
        return (
            {self.types.key.value(number): exact(movie) for number, movie in movies},
            {n: exact(self.make_actor(n)) for n in self.stored_actors()},
            {review.id: exact(review) for review in self.make_reviews()},
        )

    def found_in(self, state):
        """What `state` holds, in the form of `expected`. Each record is looked up by its key."""
        types = self.types
        tables = [state[types.class_of(it)] for it in (types.movie, types.actor, types.review)]
        return tuple({key: exact(table[key]) for key in table} for table in tables)


def _find_actors(value, actor_class, found):
    if isinstance(value, actor_class):
        found.add(value.id)
    if isinstance(value, dict):
        value = tuple(value.items())
    elif hasattr(value, "__struct_fields__"):
        value = [getattr(value, name) for name in value.__struct_fields__]
    elif type(value).__name__.startswith(("Actor", "Movie", "Part", "Sub")):
        value = value if isinstance(value, tuple) else list(vars(value).values())
    for member in value if isinstance(value, list | tuple | frozenset) else ():
        _find_actors(member, actor_class, found)
