from concurrent.futures import Executor, Future

import pytest

import corrie
from tests.consumer.stores import Item, Link, items


class AtOnce(Executor):
    """Makes the producer's snapshots appear at known moments."""

    def submit(self, function, /, *args, **kwargs):
        future = Future()
        future.set_result(function(*args, **kwargs))
        return future


@pytest.fixture
def link():
    link = Link()
    yield link
    link.answering.set()


@pytest.fixture
def start(link):
    """Starts a producer on the link's store, and publishes a first version."""
    producers = []

    def start(size=2000, **settings):
        settings = {"snapshot_every": 10**6, "snapshot_executor": AtOnce(), **settings}
        producers.append(corrie.Producer(link.store, Item, **settings))
        producers[-1].publish(items(size))
        return producers[-1]

    yield start
    for producer in producers:
        producer.close()


@pytest.fixture
def producer(start):
    return start()
