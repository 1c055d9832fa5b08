"""The first half of the store's contract: each method of `BlobStore` by itself."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.protocols import BlobStore
from corrie.testing.helpers import get, put


class FileContract:
    large_blob_bytes = 3 << 20
    """Make it enough for several parts, if the back end splits blobs."""
    many_blobs = 25
    """Make it enough for several pages, if the back end lists in pages."""

    @pytest.fixture
    def store(self, location: StoreLike) -> Iterator[BlobStore]:
        with open_store(location) as opened:
            yield opened

    def test_an_absent_name_is_an_answer_and_not_an_error(self, store: BlobStore) -> None:
        assert store.open("snapshot-1") is None
        assert store.read("corrie/head") is None
        assert store.size("snapshot-1") is None
        assert store.move("corrie/staged/a", "snapshot-1") is False
        store.delete("snapshot-1")
        assert not [*store.list(""), *store.list("corrie/staged/")]

    def test_a_large_blob_appears_only_when_it_is_whole(self, store: BlobStore) -> None:
        data = Random(1).randbytes(self.large_blob_bytes)
        with store.create("corrie/staged/a") as stream:
            stream.write(data[:7])
            stream.write(memoryview(data)[7:])
            assert store.size("corrie/staged/a") is None
            assert not [*store.list("corrie/staged/")]
        assert store.move("corrie/staged/a", "snapshot-1")
        assert store.size("snapshot-1") == len(data)
        is_intact = get(store, "snapshot-1") == data
        assert is_intact

    def test_an_empty_blob_is_not_an_absent_one(self, store: BlobStore) -> None:
        put(store, "snapshot-1", b"")
        assert (store.size("snapshot-1"), get(store, "snapshot-1")) == (0, b"")

    def test_a_write_that_raises_leaves_the_old_blob(self, store: BlobStore) -> None:
        put(store, "snapshot-1", b"old")
        with pytest.raises(ZeroDivisionError), store.create("snapshot-1") as stream:
            stream.write(bytes(self.large_blob_bytes))
            raise ZeroDivisionError
        assert get(store, "snapshot-1") == b"old"

    def test_a_listing_has_one_whole_folder_with_sizes_and_times(self, store: BlobStore) -> None:
        sizes = {f"header-{number}": number for number in range(self.many_blobs)}
        for name, size_bytes in {**sizes, "corrie/staged/a": 5}.items():
            put(store, name, bytes(size_bytes))
        store.delete("header-0")
        del sizes["header-0"]
        assert sorted(entry[:2] for entry in store.list("")) == sorted(sizes.items())
        [staged] = store.list("corrie/staged/")
        assert staged[:2] == ("corrie/staged/a", 5)
        assert abs(staged.modified - time.time()) < 600

    def test_a_move_replaces_its_target(self, store: BlobStore) -> None:
        put(store, "corrie/staged/a", b"new")
        put(store, "delta-1-2", bytes(self.large_blob_bytes))
        assert store.move("corrie/staged/a", "delta-1-2")
        assert get(store, "delta-1-2") == b"new"
        assert store.size("corrie/staged/a") is None
        assert not [*store.list("corrie/staged/")]

    def test_racing_moves_do_not_lose_the_blob(self, store: BlobStore) -> None:
        with ThreadPoolExecutor(4) as pool:
            for number in range(5):
                name = f"header-{number}"
                put(store, "corrie/staged/a", name.encode())
                assert any([*pool.map(store.move, ["corrie/staged/a"] * 4, [name] * 4)])
                assert get(store, name) == name.encode()

    def test_a_swap_needs_the_file_to_be_as_it_was_read(self, store: BlobStore) -> None:
        assert store.swap("corrie/head", b"one", None)
        assert not store.swap("corrie/head", b"other", None)
        one = store.read("corrie/head")
        assert store.swap("corrie/head", b"two", one)
        assert not store.swap("corrie/head", b"other", one)
        two = store.read("corrie/head")
        assert two is not None and two.data == b"two"
        store.delete("corrie/head")
        assert store.read("corrie/head") is None

    def test_racing_swaps_lose_no_increment(self, store: BlobStore) -> None:
        def add_one(_: int) -> None:
            while True:
                file = store.read("corrie/head")
                if store.swap("corrie/head", b"%d" % (int(file.data if file else 0) + 1), file):
                    return

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(add_one, range(40)))
        last = store.read("corrie/head")
        assert last is not None and last.data == b"40"

    def test_the_lock_has_one_holder_even_within_a_process(self, store: BlobStore) -> None:
        first = store.lock()
        assert first is not None and store.lock() is None
        first.release()
        second = store.lock()
        first.release()
        assert second is not None and store.lock() is None
        second.release()
