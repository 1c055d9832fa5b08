"""What a dataset of movies and the actors in them should hold, kept in plain dicts."""

from dataclasses import dataclass, replace

from hypothesis import strategies as st

from tests.model.kinds import (
    ACTOR_IDS,
    KEYS,
    Key,
    Kind,
    Kinds,
    holder_of,
    mapping,
    optional,
    sequence,
    struct,
    unordered,
)

_ID = Kind(int, st.just(0))


@dataclass(frozen=True)
class World:
    key: Key
    actor: Kind
    movie: Kind
    movie_fields: dict
    actor_is_root: bool
    actors: dict
    """The drawn value of every actor, stored or not, by id."""
    movies: dict
    """The drawn value of each stored movie, by number."""
    rooted: frozenset = frozenset()
    """The actors that stay without a movie, as records of a root type do."""

    @classmethod
    def drawn(cls, draw):
        kinds, key = Kinds(draw), draw(st.sampled_from(KEYS))
        actor = struct("Actor", {"id": _ID} | kinds.fields(None, 1, hashed=True), key="id")
        held = holder_of(actor)
        casts = [optional(held), sequence(held), unordered(held), mapping(held, held)]
        fields = key.kinds() | kinds.fields(held, 2, hashed=False)
        fields["cast"] = draw(st.sampled_from(casts))
        actors = dict.fromkeys(ACTOR_IDS, draw(actor.values))
        world = cls(key, actor, None, {}, draw(st.booleans()), actors, {})
        return world.with_fields(fields, draw(st.sampled_from([None, 1, 4])))

    def with_fields(self, fields, shards=None):
        movie = struct("Movie", fields, key=tuple(self.key.parts), shards=shards)
        movies = {
            n: {name: value for name, value in drawn.items() if name in fields}
            for n, drawn in self.movies.items()
        }
        return replace(self, movie=movie, movie_fields=fields, movies=movies)

    def with_movies(self, movies):
        world = replace(self, movies=movies)
        return replace(world, rooted=world.stored_actors()) if self.actor_is_root else world

    def roots(self):
        return [self.movie.annotation, *([self.actor.annotation] if self.actor_is_root else [])]

    def make_actor(self, actor_id):
        return self.actor.make(self.actors[actor_id] | {"id": actor_id}, None)

    def make_movie(self, number, drawn):
        return self.movie.make(drawn | self.key.fields(number), self.make_actor)

    def make_movies(self):
        return [self.make_movie(number, drawn) for number, drawn in self.movies.items()]

    def held_by(self, drawn_movies):
        """The ids of the actors in those movies, but for any that a map has overwritten."""
        found = set()
        for drawn in {id(drawn): drawn for drawn in drawn_movies}.values():
            _find_actors(self.make_movie(0, drawn), self.actor.annotation, found)
        return frozenset(found)

    def stored_actors(self):
        return self.rooted | self.held_by(self.movies.values())

    def expected(self):
        movies = zip(self.movies, self.make_movies(), strict=True)
        return (
            {self.key.value(number): self.movie.exact(movie) for number, movie in movies},
            {n: self.actor.exact(self.make_actor(n)) for n in self.stored_actors()},
        )

    def found_in(self, state):
        """What `state` holds, in the form of `expected`. Each record is looked up by its key."""
        tables = [(kind, state[kind.annotation]) for kind in (self.movie, self.actor)]
        return tuple({key: kind.exact(table[key]) for key in table} for kind, table in tables)


def _find_actors(value, actor_class, found):
    if isinstance(value, actor_class):
        found.add(value.id)
    elif isinstance(value, dict):
        _find_actors(tuple(value.items()), actor_class, found)
    elif isinstance(value, tuple | frozenset):
        for member in value:
            _find_actors(member, actor_class, found)
    elif hasattr(value, "__dataclass_fields__"):
        _find_actors(vars(value), actor_class, found)
