"""Random steps for a producer and a consumer, each checked against a `World`."""

from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import corrie
from corrie.schema.schemas import MapSchema, ObjectSchema, targets
from corrie.store.backends.memory import MemoryStore
from tests.model.indexes import check_indexes
from tests.model.kinds import ACTOR_IDS, Kinds, holder_of, optional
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
    options = settings(
        max_examples=examples,
        stateful_step_count=14,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=options)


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
        self.world = World.drawn(data.draw)
        self.kinds = Kinds(data.draw)
        self.kinds.numbers = iter(range(1000, 2000))
        self.producer = corrie.Producer(self.store, *self.world.roots(), **options)
        movies = dict.fromkeys(range(many + 1), self.draw(self.world.movie.values))
        world = self.world.with_movies(movies | self.some_movies())
        self.producer.publish(world.make_movies())
        self.arrive(world)
        self.consumer = corrie.Consumer(self.store, follow=False)

    @rule(as_dicts=st.booleans())
    def publish(self, as_dicts):
        world = self.world.with_movies(self.some_movies())
        movies = [vars(movie) if as_dicts else movie for movie in world.make_movies()]
        self.producer.publish(movies, type=world.movie.annotation, allow_empty=True)
        self.arrive(world)

    @rule(lone_actors=st.frozensets(st.sampled_from(ACTOR_IDS)))
    def cycle(self, lone_actors):
        rooted = lone_actors if self.world.actor_is_root else frozenset()
        world = replace(self.world, actors=self.world.actors | self.some_actors(), rooted=rooted)
        world = world.with_movies(self.some_movies())
        records = world.make_movies() + [world.make_actor(n) for n in sorted(world.rooted)]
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
                    update.delete(world.movie.annotation, world.key.value(number))
                    movies.pop(number, None)
                    continue
                drawn = self.draw(world.movie.values)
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
        drawn = self.draw(self.world.movie.values)
        added = dict.fromkeys((n for n in range(count) if n % step), drawn)
        with self.producer.update() as update:
            update.put_all(self.world.make_movie(number, drawn) for number in added)
        self.arrive(self.world.with_movies(self.world.movies | added))

    @rule(actor_id=st.sampled_from(ACTOR_IDS))
    def delete_actor(self, actor_id):
        world = self.world
        if actor_id in world.held_by(world.movies.values()):
            with pytest.raises(corrie.DataError, match="Movie"), self.producer.update() as update:
                update.delete(world.actor.annotation, actor_id)
        else:
            with self.producer.update() as update:
                update.delete(world.actor.annotation, actor_id)
        self.arrive(replace(world, rooted=world.rooted - {actor_id}).with_movies(world.movies))

    @rule(whole=st.booleans(), bad_record=st.booleans())
    def fail(self, whole, bad_record):
        world = replace(self.world, actors=self.world.actors | self.some_actors())
        movies = world.with_movies(self.some_movies()).make_movies()

        def failing():
            yield from movies
            if bad_record:
                yield replace(world.make_movie(9, self.draw(world.movie.values)), id=1.5)
            raise InterruptedError

        with pytest.raises(corrie.DataError if bad_record else InterruptedError):
            if whole:
                self.producer.publish(failing(), type=world.movie.annotation)
            else:
                with self.producer.update() as update:
                    update.delete(world.movie.annotation, world.key.value(0))
                    update.put_all(failing())
        self.arrive(self.world)

    @rule(options=SETTINGS, change=st.sampled_from([None, None, "add", "remove"]))
    def restart(self, options, change):
        world, fields = self.world, dict(self.world.movie_fields)
        if change == "add":
            kind = self.kinds.kind(holder_of(world.actor), 1, hashed=False)
            fields[f"added{next(self.kinds.numbers)}"] = optional(kind)
        elif change == "remove" and (spare := fields.keys() - {*world.key.parts, "cast"}):
            del fields[self.draw(st.sampled_from(sorted(spare)))]
        drop = [f"Movie.{name}" for name in world.movie_fields.keys() - fields.keys()]
        if fields != world.movie_fields:
            world = world.with_fields(fields)
        self.producer.close()
        self.producer = corrie.Producer(self.store, *world.roots(), drop=drop, **options)
        with self.producer.update():
            pass
        self.arrive(world)

    @rule()
    def roll_back(self):
        alike = [v for v, (world, *_) in self.history.items() if world.movie is self.world.movie]
        version = alike[self.draw(st.integers(0, len(alike) - 1))]
        self.producer.rollback(version)
        self.arrive(self.history[version][0])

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
        if old.schemas == new.schemas:
            before, after = (self.history[state.version][1][0] for state in (old, new))
            changes = new.diff(old)["Movie"]
            assert changes.added.keys() == after.keys() - before.keys()
            assert changes.removed.keys() == before.keys() - after.keys()
            assert changes.modified.keys() == {
                k for k in after if before.get(k, after[k]) != after[k]
            }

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
        return kept | self.draw(st.dictionaries(NUMBERS, self.world.movie.values, max_size=3))

    def some_actors(self):
        ids = st.sampled_from(ACTOR_IDS)
        return self.draw(st.dictionaries(ids, self.world.actor.values, max_size=2))

    def arrive(self, world):
        """There must be a new version if, and only if, something changed."""
        state, expected = self.producer.state, world.expected()
        if self.history:
            last_version = max(self.history)
            last_world, last_expected, _ = self.history[last_version]
            changed = expected != last_expected or world.movie is not last_world.movie
            assert state.version > last_version if changed else state.version == last_version
        self.world = world
        self.history.setdefault(state.version, (world, expected, state))
        self.check(state)
        assert state.verify() == []
        assert _unreferenced(state) <= {cls.__name__ for cls in world.roots()}
        if self.consumer is not None and self.draw(st.booleans()):
            self.refresh(to_newest=True)

    def check(self, state):
        world, expected, _ = self.history[state.version]
        assert world.found_in(state) == expected

    def check_indexes(self, state):
        model = self.history[state.version][0].movie.annotation
        check_indexes(state[model], model)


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
