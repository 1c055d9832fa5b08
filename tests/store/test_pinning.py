import pytest

import corrie
from corrie import Consumer, Producer, StoreError
from corrie.store import open_store
from corrie.store.format.announcement import read_announcement
from tests.producer.movies import Movie, files, fresh, movies, put, titles


def test_no_consumer_serves_a_bad_version_between_the_pin_and_the_fix(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        good = producer.publish(movies(50))
        put(producer, Movie(1, "bad"))
        with Consumer(tmp_path, follow=False) as consumer:
            corrie.pin(tmp_path, good)
            consumer.refresh()
            assert consumer.state.version == good
            fix = put(producer, Movie(1, "fixed"))
            consumer.refresh()
            assert consumer.state.version == fresh(tmp_path).version == good
            assert corrie.unpin(tmp_path) == fix
            consumer.refresh()
            assert titles(consumer.state)[1] == "fixed"


def test_a_pin_outlasts_a_restart_and_the_producer_goes_on_from_the_newest_version(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        first, second = producer.publish(movies(1)), producer.publish(movies(2))
    corrie.pin(tmp_path, first)
    with Producer(tmp_path, Movie) as producer:
        third = put(producer, Movie(5, "E"))
    found = [(it.version, it.parent, it.announced, it.pinned) for it in corrie.log(tmp_path)]
    assert found == [(third, second, 0, 0), (second, first, 0, 0), (first, None, 1, 1)]


def test_a_pin_that_comes_in_the_middle_of_a_cycle_neither_fails_it_nor_is_lost(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        first = producer.publish(movies(1))
        with producer.update() as update:
            update.put(Movie(5, "E"))
            corrie.pin(tmp_path, first)
    announced = read_announcement(open_store(tmp_path))
    assert (announced.version, announced.newest) == (first, update.version)


def test_a_pin_made_by_editing_the_announcement_is_respected(tmp_path):
    with Producer(tmp_path, Movie) as producer:
        first, _ = producer.publish(movies(1)), producer.publish(movies(2))
        (tmp_path / "announced.version").write_text(f"{first}\n")
        third = producer.publish(movies(3))
        assert fresh(tmp_path).version == first
        (tmp_path / "announced.version").write_text(f"{third}\n")
        assert producer.publish(movies(4)) == fresh(tmp_path).version


def test_a_version_that_is_not_there_cannot_be_pinned(tmp_path):
    with pytest.raises(StoreError, match="nothing has been published"):
        corrie.pin(tmp_path / "misspelt", 1)
    assert list(tmp_path.iterdir()) == []
    with Producer(tmp_path, Movie) as producer:
        version = producer.publish(movies(1))
    before = files(tmp_path)
    with pytest.raises(StoreError, match=f"no version {version + 1}.*nearest are {version}"):
        corrie.pin(tmp_path, version + 1)
    assert corrie.unpin(tmp_path) == version
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["announced.version", "corrie/head"])
def test_either_small_file_can_be_made_again_from_the_other(tmp_path, name):
    with Producer(tmp_path, Movie) as producer:
        first, second = producer.publish(movies(1)), producer.publish(movies(2))
    corrie.pin(tmp_path, first)
    (tmp_path / name).unlink()
    with Producer(tmp_path, Movie) as producer:
        assert (producer.version, fresh(tmp_path).version) == (second, first)
