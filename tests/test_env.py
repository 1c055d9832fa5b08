"""With another Env, a producer and a consumer run on one thread, a step at a time."""

import threading

import corrie
from corrie.runtime import env
from corrie.store import MemoryStore
from tests.producer.movies import Movie, put


class SteppedLoop:
    def __init__(self, step):
        self.step = step

    def wake(self):
        pass

    def stop(self):
        pass

    def join(self, timeout_seconds=None):
        pass


class SteppedEnv(env.Env):
    def __init__(self):
        self.now, self.loops = 1_000_000_000.0, {}

    def time(self):
        return self.now

    monotonic = time

    def uniform(self, low, high):
        return high

    def start_task(self, name, work, is_daemon):
        work()
        return SteppedLoop(None)

    def start_loop(self, name, step, delay_seconds):
        self.loops[name] = SteppedLoop(step)
        return self.loops[name]


def test_a_consumer_follows_with_jitter_and_backs_off_by_the_envs_clock():
    store, threads = MemoryStore(), set(threading.enumerate())
    with env.using(fake := SteppedEnv()), corrie.Producer(store, Movie) as producer:
        first = producer.publish(Movie(n, "A") for n in range(100))
        assert first == 20010909014640001
        with corrie.Consumer(store, poll=1, jitter=5) as consumer:
            follow = fake.loops["follower"].step
            second = put(producer, Movie(1, "B"))
            assert (follow(), consumer.version) == (5, first)
            fake.now += 5
            assert (follow(), consumer.version) == (1, second)
            assert set(threading.enumerate()) <= threads

        with corrie.Consumer(store, poll=1) as consumer:
            store.delete("announced.version")
            assert [fake.loops["follower"].step() for _ in range(6)] == [2, 4, 8, 16, 30, 30]
