"""A store, and worker processes that share one copy of it."""

import json
import subprocess
import sys
import time
from pathlib import Path

import corrie
from tests.engine.films import Actor, Film

ROOT = Path(__file__).parent.parent.parent
COUNT = 5_000


class Worker:
    def __init__(self):
        command = [sys.executable, "-m", "tests.sharing.worker"]
        self.process = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __call__(self, source):
        print(json.dumps(source), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def title_at(self, version, key=0):
        return self(f"c.wait_for({version}, 20)[Film][{key}].title")

    def kill(self):
        self.process.kill()
        self.process.communicate()


class Host:
    """A store with a producer, a cache folder, and workers that share it."""

    def __init__(self, folder):
        self.store, self.cache = folder / "store", folder / "cache"
        self.producer = corrie.Producer(self.store, Film)
        self.version = self.producer.publish(films(COUNT))
        self.workers = []

    def process(self):
        self.workers.append(Worker())
        return self.workers[-1]

    def worker(self, settings=""):
        worker = self.process()
        worker(f"c = corrie.Consumer({self.arguments}, {settings})")
        return worker

    @property
    def arguments(self):
        return f"{str(self.store)!r}, shared=True, cache_dir={str(self.cache)!r}"

    def consumer(self, **settings):
        return corrie.Consumer(self.store, shared=True, cache_dir=self.cache, **settings)

    def retitle(self, title, keys=(0,)):
        with self.producer.update() as update:
            update.put_all(Film(key, title) for key in keys)
        return update.version

    def files(self, pattern="segment-*"):
        return sorted(self.cache.glob(f"*/{pattern}"))


def films(count):
    for key in range(count):
        yield Film(key, f"Film {key}", 1900 + key % 100, cast=[Actor(key % 700, f"A{key % 700}")])


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result
