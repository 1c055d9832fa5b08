"""Random steps for a producer and a consumer, each checked against a `World`."""

from dataclasses import replace

import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import corrie
from corrie.schema.binding import bind
from corrie.schema.schemas import MapSchema, ObjectSchema, targets
from corrie.store.backends.memory import MemoryStore
from tests.drawn import options, seeded
from tests.model.drawing import Kinds
from tests.model.indexes import check_indexes
from tests.model.kinds import ACTOR_IDS, Maybe, exact
from tests.model.world import World

NUMBERS = st.integers(0, 7)
SETTINGS = st.fixed_dictionaries(
    {
        "snapshot_every": st.sampled_from([100, 1, 3]),
        "target_shard_bytes": st.sampled_from([1 << 24, 32]),
        "fill_fewest_shards": st.booleans(),
    }
)


def run(machine, *, examples):
    run_state_machine_as_test(seeded(lambda: machine()), settings=options(examples))


class Chain(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.producer = self.consumer = None
        self.history = {}
        """By version: the world, what it expects, and the producer's state."""
        self.held = []
        """Every state that the consumer had. They must keep their values to the end."""

    def new_store(self):
        return MemoryStore()

    def check_chain(self, states):
        assert corrie.verify(self.store).problems == []

    @initialize(data=st.data(), options=SETTINGS, many=st.sampled_from([0, 0, 0, 300]))
    def start(self, data, options, many):
        self.draw, self.store = data.draw, self.new_store()
        self.kinds, self.options = Kinds(data.draw), options
        self.world = World.drawn(self.kinds)
        note(repr(self.world.types))
        self.producer = corrie.Producer(self.store, *self.world.types.roots(), **options)
        movies = dict.fromkeys(range(many + 1), self.small_movie())
        world = self.world.with_movies(movies | self.some_movies())
        world = replace(world, reviews=self.some_reviews(world))
        with self.producer.cycle() as cycle:
            cycle.add_all(world.make_movies() + world.make_reviews())
        self.arrive(world)
        self.consumer = corrie.Consumer(self.store, follow=False)

    @rule(as_dicts=st.booleans())
    def publish(self, as_dicts):
        world = self.world.with_movies(self.some_movies())
        movies = [vars(movie) if as_dicts else movie for movie in world.make_movies()]
        self.producer.publish(movies, type=world.movie_class, allow_empty=True)
        self.arrive(world)

    @rule(lone_actors=st.frozensets(st.sampled_from(ACTOR_IDS)))
    def cycle(self, lone_actors):
        rooted = lone_actors if self.world.types.actor_is_root else frozenset()
        world = replace(self.world, actors=self.world.actors | self.some_actors(), rooted=rooted)
        world = replace(world.with_movies(self.some_movies()), reviews=self.some_reviews(world))
        records = world.make_movies() + world.make_reviews()
        records += [world.make_actor(n) for n in sorted(world.rooted)]
        with self.producer.cycle(allow_empty=True) as cycle:
            for record in self.draw(st.permutations(records)):
                cycle.add(record)
        self.arrive(world)

    @rule(verbs=st.lists(st.sampled_from(["put", "put_if_absent", "delete"]), max_size=4))
    def update(self, verbs):
        changed = self.some_actors()
        world = replace(self.world, actors=self.world.actors | changed)
        movies = dict(world.movies)
        with self.producer.update() as update:
            for verb in verbs:
                number = self.draw(NUMBERS)
                if verb == "delete":
                    update.delete(world.movie_class, world.types.key.value(number))
                    movies.pop(number, None)
                    continue
                drawn = self.draw(world.types.movie.values())
                getattr(update, verb)(world.make_movie(number, drawn))
                if verb == "put" or number not in movies:
                    movies[number] = drawn
            world = world.with_movies(movies)
            for actor_id in sorted(changed.keys() & world.stored_actors()):
                update.put(world.make_actor(actor_id))
        self.arrive(world)

    @rule(count=st.integers(300, 340), step=st.integers(7, 12))
    def update_many(self, count, step):
        """Enough records for a state to keep later changes in layers of their own."""
        drawn = self.small_movie()
        added = dict.fromkeys((n for n in range(count) if n % step), drawn)
        with self.producer.update() as update:
            update.put_all(self.world.make_movie(number, drawn) for number in added)
        self.arrive(self.world.with_movies(self.world.movies | added))

    @rule(actor_id=st.sampled_from(ACTOR_IDS))
    def delete_actor(self, actor_id):
        world = self.world
        if actor_id in world.held_actors():
            with (
                pytest.raises(corrie.DataError, match="holds it"),
                self.producer.update() as update,
            ):
                update.delete(world.actor_class, actor_id)
        else:
            with self.producer.update() as update:
                update.delete(world.actor_class, actor_id)
        self.arrive(replace(world, rooted=world.rooted - {actor_id}).with_movies(world.movies))

    @rule(whole=st.booleans(), bad_record=st.booleans())
    def fail(self, whole, bad_record):
        world = replace(self.world, actors=self.world.actors | self.some_actors())
        movies = world.with_movies(self.some_movies()).make_movies()

        def failing():
            yield from movies
            if bad_record:
                yield replace(world.make_movie(9, self.draw(world.types.movie.values())), id=1.5)
            raise InterruptedError

        with pytest.raises(corrie.DataError if bad_record else InterruptedError):
            if whole:
                self.producer.publish(failing(), type=world.movie_class)
            else:
                with self.producer.update() as update:
                    update.delete(world.movie_class, world.types.key.value(0))
                    update.put_all(failing())
        self.arrive(self.world)

    @rule(options=SETTINGS, change=st.sampled_from([None, "add", "remove", "add to actor"]))
    def restart(self, options, change):
        before = world = self.world
        fields, drop, self.options = dict(world.types.movie.fields), [], options
        if change == "add":
            fields[f"added{next(self.kinds.numbers)}"] = Maybe(self.kinds.kind(1, held=True))
            world = world.with_fields(fields)
        elif change == "add to actor":
            added = f"added{next(self.kinds.numbers)}", Maybe(self.kinds.kind(1, hashed=True))
            actor = replace(world.types.actor, fields=(*world.types.actor.fields, added))
            world = replace(world, types=replace(world.types, actor=actor, narrower=()))
        elif change == "remove" and (name := self.spare_field()):
            del fields[name]
            world, drop = world.with_fields(fields), [f"Movie.{name}"]
        schemas = self.producer.state.schemas
        with self.reopen(world.types, drop=drop).update():
            pass
        assert world is not before or self.producer.state.schemas == schemas
        self.arrive(world)

    @rule(of_actor=st.booleans(), whole=st.booleans())
    def widen(self, of_actor, whole):
        types = self.world.types
        if of_actor:
            wider = replace(types, actor=self.kinds.wider(types.actor, hashed=True, is_option=True))
        else:
            wider = replace(types, movie=self.kinds.wider(types.movie, is_option=True))
        note(repr(wider))
        self.world = replace(self.world, types=replace(wider, narrower=(*types.narrower, types)))
        self.reopen(self.world.types)
        if whole:
            self.publish(as_dicts=False)
        else:
            self.update(["put"])

    @rule()
    def retype(self):
        if name := self.spare_field():
            fields = dict(self.world.types.movie.fields) | {name: self.kinds.field(2, held=True)}
            world = self.world.with_fields(fields)
            note(repr(world.types))
            values = world.types.movie.values()
            new = {name: self.draw(values)[name]}
            movies = {number: drawn | new for number, drawn in world.movies.items()}
            world = world.with_movies(movies | {0: self.draw(values)})
            self.reopen(world.types).publish(world.make_movies())
            self.arrive(world)

    @rule(numbers=st.lists(NUMBERS, min_size=1, max_size=3, unique=True))
    def update_as_an_older_release(self, numbers):
        """Its classes are narrower, or lack a field, whose values are then kept."""
        world = self.world
        older = replace(world, types=self.kinds.one_of([world.types, *world.types.narrower]))
        fields, lacked = dict(older.types.movie.fields), self.spare_field()
        if isinstance(fields.get(lacked), Maybe):
            del fields[lacked]
        older = older.with_fields(fields)
        note(repr(older.types))
        given = {number: self.draw(older.types.movie.values()) for number in numbers}
        if older.types.actor != world.types.actor:
            return  # The stored actors may have values that its class cannot make.
        with self.reopen(older.types).update() as update:
            update.put_all(older.make_movie(*it) for it in given.items())
        self.reopen(world.types)
        movies = {n: world.movies.get(n, {}) | drawn for n, drawn in given.items()}
        self.arrive(world.with_movies(world.movies | movies))

    @rule(has_classes=st.booleans())
    def roll_back(self, has_classes):
        """The present classes convert what is narrower. Other versions get their own again."""
        version = list(self.history)[self.draw(st.integers(0, len(self.history) - 1))]
        world, types = self.history[version][0], self.world.types
        if has_classes and any(world.types is it for it in (types, *types.narrower)):
            self.producer.rollback(version)
            world = replace(world, types=types)
        else:
            self.reopen(None).rollback(version)
            self.reopen(world.types)
        self.arrive(world)

    @rule(to_newest=st.booleans())
    def refresh(self, to_newest):
        versions = list(self.history)
        version = versions[-1 if to_newest else self.draw(st.integers(0, len(versions) - 1))]
        old = self.consumer.state
        self.consumer.refresh(to=None if to_newest else version)
        new = self.consumer.state
        assert new.version == version
        self.check(new)
        self.check_indexes(new)
        self.held.append(new)
        worlds = [self.history[state.version][0] for state in (old, new)]
        if old.schemas == new.schemas and worlds[0].types == worlds[1].types:
            before, after = (self.history[state.version][1][0] for state in (old, new))
            changes = new.diff(old)["Movie"]
            assert changes.added.keys() == after.keys() - before.keys()
            assert changes.removed.keys() == before.keys() - after.keys()
            modified = {k for k in after if before.get(k, after[k]) != after[k]}
            for key in changes.modified.keys() ^ modified:
                pytest.fail(f"the diff is wrong about {key!r}: {before[key]} became {after[key]}")

    def teardown(self):
        for it in (self.producer, self.consumer):
            if it is not None:
                it.close()
        states = [state for *_, state in self.history.values()]
        for state in dict.fromkeys(self.held + states):
            self.check(state)
        for state in self.held[:1] + states[:1]:
            self.check_indexes(state)
        if states:
            self.check_chain(states)

    def some_movies(self):
        """Keeps some of the stored movies, and draws others."""
        step = self.draw(st.sampled_from([2, 1, 5]))
        kept = {number: drawn for number, drawn in self.world.movies.items() if number % step}
        return kept | self.draw(
            st.dictionaries(NUMBERS, self.world.types.movie.values(), max_size=3)
        )

    def small_movie(self):
        """For hundreds of copies, each of which is checked at every step."""
        drawn = [self.draw(self.world.types.movie.values()) for _ in range(3)]
        return min(drawn, key=lambda it: len(repr(exact(self.world.make_movie(0, it)))))

    def some_reviews(self, world):
        return self.draw(st.dictionaries(NUMBERS, world.types.review.values(), max_size=2))

    def spare_field(self):
        types = self.world.types
        spare = dict(types.movie.fields).keys() - {*types.key.parts, "cast", "shared"}
        return self.kinds.one_of(sorted(spare)) if spare else None

    def reopen(self, types, **more):
        self.producer.close()
        roots = types.roots() if types else ()
        self.producer = corrie.Producer(self.store, *roots, **self.options, **more)
        return self.producer

    def some_actors(self):
        ids = st.sampled_from(ACTOR_IDS)
        return self.draw(st.dictionaries(ids, self.world.types.actor.values(), max_size=2))

    def arrive(self, world):
        """There must be a new version if, and only if, something changed."""
        state, expected = self.producer.state, world.expected()
        if self.history:
            last_version = max(self.history)
            last_world, last_expected, last_state = self.history[last_version]
            changed = expected != last_expected or state.schemas != last_state.schemas
            # Another class may read the same records differently, such as a list as a tuple.
            if world.types == last_world.types:
                assert state.version > last_version if changed else state.version == last_version
        self.world = world
        self.history.setdefault(state.version, (world, expected, state))
        assert world.found_in(state) == expected
        assert state.verify() == []
        assert _unreferenced(state) <= {cls.__name__ for cls in world.types.roots()}
        if self.consumer is not None and self.draw(st.booleans()):
            self.refresh(to_newest=True)

    def check(self, state):
        world, expected, _ = self.history[state.version]
        assert world.found_in(state) == expected

    def check_indexes(self, state):
        model = self.history[state.version][0].movie_class
        check_indexes(state[model], bind(state.schemas, "Movie", model))


def _unreferenced(state):
    """The types that have a record which nothing refers to."""
    loose = {name: set(state.data.dump(name)) for name in state.schemas}
    for name, schema in state.schemas.items():
        for record in state.data.dump(name).values() if targets(schema) else ():
            if isinstance(schema, ObjectSchema):
                links = [(f.target, record[f.name]) for f in schema.fields if f.target]
            elif isinstance(schema, MapSchema):
                links = [
                    link for pair in record for link in zip(targets(schema), pair, strict=True)
                ]
            else:
                links = [(schema.element, ordinal) for ordinal in record]
            for target, ordinal in links:
                loose[target].discard(ordinal)
    return {name for name, ordinals in loose.items() if ordinals}
