"""Large merges run beside the refreshes. Here each waits until the test lets it run."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.runtime import env

COUNT = 6000


@corrie.record(key="id")
@dataclass
class Item:
    id: int
    name: str


class Deferring(env.Env):
    def __init__(self):
        self.waiting = []

    def start_task(self, name, work, is_daemon):
        if not name.startswith("merge"):
            return super().start_task(name, work, is_daemon)
        self.waiting.append(work)
        return SimpleNamespace(join=lambda: work in self.waiting and self.run(work))

    def run(self, work):
        self.waiting.remove(work)
        work()

    def run_all(self):
        while self.waiting:
            self.run(self.waiting[0])


class World:
    def __init__(self, folder, producer, tasks):
        self.folder, self.producer, self.tasks = folder, producer, tasks
        self.rng = random.Random(1)
        self.names = dict.fromkeys(range(COUNT), "first")
        producer.publish(Item(*it) for it in self.names.items())

    def consumer(self, shared):
        cache = {"shared": True, "cache_dir": self.folder / "cache"} if shared else {}
        store = self.folder / "store"
        return Consumer(store, follow=False, indexes={Item: ["name"]}, **cache)

    def change(self, count):
        name = f"name {self.rng.random()}"
        with self.producer.update() as update:
            for key in self.rng.sample(range(COUNT + 100), count):
                if key in self.names and self.rng.random() < 0.1:
                    update.delete(Item, key)
                    del self.names[key]
                else:
                    update.put(Item(key, name))
                    self.names[key] = name

    def check(self, state, names=None):
        names, table = names or self.names, state[Item]
        assert len(table) == len(names)
        for key in self.rng.sample(range(COUNT + 100), 200):
            assert table.get(key) == (Item(key, names[key]) if key in names else None)
        name = self.rng.choice(list(names.values()))
        assert len(table.by("name")[name]) == list(names.values()).count(name)

    def outgrow_the_base(self, consumer):
        for _ in range(3):
            self.change(1200)
            consumer.refresh()


@pytest.fixture
def world(tmp_path):
    with env.using(tasks := Deferring()), Producer(tmp_path / "store", Item) as producer:
        yield World(tmp_path, producer, tasks)


def size_bytes(state):
    return state.sizes()["Item"].bytes


@pytest.mark.parametrize("shared", [False, True])
def test_a_refresh_leaves_a_large_merge_to_the_background_which_frees_the_layers(world, shared):
    with world.consumer(shared) as consumer:
        calls = []
        consumer.subscribe(lambda old, new: calls.append(new.version))
        world.outgrow_the_base(consumer)
        layered = consumer.state
        world.tasks.run_all()
        assert size_bytes(consumer.state) < 0.7 * size_bytes(layered)
        assert (consumer.version, len(calls)) == (layered.version, 3)
        world.check(consumer.state)
        world.check(layered)


def test_a_producer_takes_up_its_merge_with_the_next_cycle(world):
    for _ in range(3):
        world.change(1200)
    layered = world.producer.state
    world.tasks.run_all()
    world.change(1)
    assert size_bytes(world.producer.state) < 0.7 * size_bytes(layered)
    world.check(world.producer.state)


def test_one_process_merges_for_the_host_while_another_builds_on(world):
    with world.consumer(shared=True) as first, world.consumer(shared=True) as second:
        world.outgrow_the_base(first)
        merges = len(world.tasks.waiting)
        for _ in range(6):
            world.change(5)
            second.refresh()
        assert len(world.tasks.waiting) == merges
        layered = second.state
        world.tasks.run_all()
        assert size_bytes(second.refresh()) < 0.7 * size_bytes(layered)
        world.check(second.state)
        assert not list(world.folder.glob("cache/*/merged.*"))


def test_layers_do_not_pile_up_without_limit_on_a_merge_that_gets_no_turn(world):
    with world.consumer(shared=False) as consumer:
        sizes = []
        for _ in range(12):
            world.change(3000)
            sizes.append(size_bytes(consumer.refresh()))
        assert max(sizes[7:]) < 1.3 * max(sizes[:7])


@pytest.mark.parametrize("shared", [False, True])
def test_merges_that_end_at_any_moment_change_no_answer(world, shared):
    rng, past = world.rng, {}
    with world.consumer(shared) as first, world.consumer(shared) as second:
        for _ in range(24):
            world.change(rng.choice([1, 30, 600, 1500]))
            past[world.producer.version] = dict(world.names)
            consumer = rng.choice([first, second])
            consumer.refresh(to=rng.choice(list(past)[-3:]) if rng.random() < 0.2 else None)
            while world.tasks.waiting and rng.random() < 0.5:
                world.tasks.run(rng.choice(world.tasks.waiting))
            world.check(consumer.state, past[consumer.version])
        world.tasks.run_all()
        for state in (first.refresh(), second.refresh(), world.producer.state):
            world.check(state)
            assert state.verify() == []
