"""What every back end must do."""

import threading
import time

import pytest

from corrie.store import BlobStore, DirectoryStore, MemoryStore, open_store


@pytest.fixture(params=["directory", "memory"])
def store(request, tmp_path):
    backend = DirectoryStore(tmp_path / "store") if request.param == "directory" else MemoryStore()
    assert isinstance(backend, BlobStore)
    with open_store(backend) as opened:
        yield opened


def put(store, name, data):
    with store.create(name) as stream:
        stream.write(data)


def get(store, name):
    with store.open(name) as stream:
        return stream.read()


def test_an_absent_name_is_an_answer_and_not_an_error(store):
    assert store.open("snapshot-1") is None
    assert store.read("corrie/head") is None
    assert store.size("snapshot-1") is None
    assert store.move("corrie/staged/a", "snapshot-1") is False
    assert store.list("corrie/staged/") == ()
    store.delete("snapshot-1")


def test_a_blob_appears_only_when_it_is_whole(store):
    with store.create("snapshot-1") as stream:
        stream.write(b"half ")
        assert store.size("snapshot-1") is None
        assert store.list("") == ()
        stream.write(memoryview(b"and half"))
    assert get(store, "snapshot-1") == b"half and half"
    assert store.size("snapshot-1") == 13


def test_a_write_that_raises_leaves_the_old_blob_and_passes_its_error_on(store):
    put(store, "snapshot-1", b"old")
    with pytest.raises(ZeroDivisionError), store.create("snapshot-1") as stream:
        stream.write(b"new")
        raise ZeroDivisionError
    assert get(store, "snapshot-1") == b"old"
    assert store.list("corrie/tmp/") == ()


def test_a_listing_has_one_folder_with_sizes_and_times(store):
    put(store, "header-1", b"abc")
    put(store, "corrie/staged/x", b"abcde")
    [top], [staged] = store.list(""), store.list("corrie/staged/")
    assert (top[:2], staged[:2]) == (("header-1", 3), ("corrie/staged/x", 5))
    assert abs(top.modified - time.time()) < 60


def test_a_move_replaces_its_target(store):
    put(store, "corrie/staged/x", b"new")
    put(store, "delta-1-2", b"old")
    assert store.move("corrie/staged/x", "delta-1-2")
    assert get(store, "delta-1-2") == b"new"
    assert store.size("corrie/staged/x") is None


def test_a_swap_needs_the_file_to_be_as_it_was_read(store):
    assert store.swap("corrie/head", b"one", None)
    assert not store.swap("corrie/head", b"other", None)
    one = store.read("corrie/head")
    assert store.swap("corrie/head", b"two", one)
    assert not store.swap("corrie/head", b"other", one)
    two = store.read("corrie/head")
    store.delete("corrie/head")
    assert not store.swap("corrie/head", b"other", two)
    assert (two.data, store.read("corrie/head")) == (b"two", None)


def test_racing_swaps_lose_no_increment(store):
    store.swap("corrie/head", b"0", None)

    def count():
        for _ in range(10):
            while True:
                file = store.read("corrie/head")
                if store.swap("corrie/head", b"%d" % (int(file.data) + 1), file):
                    break

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert store.read("corrie/head").data == b"40"


def test_the_lock_has_one_holder_even_within_a_process(store):
    first = store.lock()
    assert store.lock() is None
    first.release()
    second = store.lock()
    first.release()
    assert store.lock() is None
    second.release()
