"""Input of many batches, which a second thread interns."""

import threading

import pytest

import corrie
from tests.engine.films import Actor, Film

COUNT = 60_000


def films(last=None):
    for key in range(COUNT):
        yield Film(key, f"Film {key % 999}", cast=[Actor(key % 5000, f"A{key % 5000}")])
    if last is not None:
        yield last()


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_threads_gives_the_same_data_and_a_failure_leaves_nothing(tmp_path, threads):
    with corrie.Producer(tmp_path, Film, threads=threads, target_shard_bytes=50_000) as producer:
        for last, error in [
            (interrupt, KeyboardInterrupt),
            (lambda: Film(7, "Again"), corrie.DataError),
            (lambda: Film(-1, weeks=[("a", 1), ("a", 2)]), corrie.DataError),
        ]:
            with pytest.raises(error):
                producer.publish(films(last))
        version = producer.publish(films())
        assert producer.publish(producer.state[Film].to_arrow()) == version
    assert not [thread for thread in threading.enumerate() if "corrie-intern" in thread.name]
    with corrie.Consumer(tmp_path, threads=threads) as consumer:
        table = consumer.state[Film]
        assert table.get_many(range(0, COUNT, 97)) == list(films())[::97]
        assert len(table.by("cast.name")["A17"]) == COUNT // 5000
        assert consumer.state.verify() == []
