import io
import os
from importlib import metadata

import pytest

from corrie.errors import StoreError, UsageError
from corrie.store import MemoryStore, open_store
from corrie.store.backends import opening


def test_a_path_and_its_file_url_are_one_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "a b"
    assert {open_store(it).url for it in (path, str(path), "a b", path.as_uri())} == {str(path)}


def test_a_memory_url_names_one_store_for_the_whole_process(tmp_path):
    url = f"memory://{tmp_path.name}"
    with open_store(url) as store:
        store.swap("x", b"1", None)
    assert open_store(url).read("x").data == b"1"
    assert open_store(url + "2").read("x") is None


@pytest.mark.parametrize(
    ("store", "message"),
    [
        ("gopher://user:secret@host/x", "no store is installed for gopher://; there is az://"),
        ("", "path is empty"),
        ("file://host/x", "file:///absolute/path"),
        (42, "this int is none of them, as it lacks url, open"),
    ],
)
def test_what_is_no_store_is_refused(store, message):
    with pytest.raises(UsageError, match=message) as caught:
        open_store(store)
    assert "secret" not in str(caught.value)


class Flaky(MemoryStore):
    closed = False

    def size(self, name):
        raise TimeoutError

    def open(self, name):
        class Cut(io.RawIOBase):
            def readinto(self, buffer):
                raise ConnectionResetError("reset by peer")

        return Cut()

    def close(self):
        self.closed = True


def test_whatever_a_back_end_raises_names_the_store_and_the_file():
    store = open_store(Flaky("mine://x"))
    with pytest.raises(StoreError, match="cannot look for header-1 in mine://x: TimeoutError"):
        store.size("header-1")
    with pytest.raises(StoreError, match="cannot read header-1 in mine://x: reset by peer"):
        store.open("header-1").readinto(bytearray(1))


@pytest.fixture
def plugin(monkeypatch):
    point = metadata.EntryPoint("mine", "corrie.store:MemoryStore", "corrie.stores")
    monkeypatch.setattr(metadata, "entry_points", lambda group: [point] * (group == point.group))


def test_another_package_can_add_a_scheme(plugin):
    assert open_store("mine://x").backend.url == "mine://x"


def test_a_forked_child_makes_its_own_back_end(plugin):
    store = open_store("mine://x")
    parents = store.backend
    if (child := os.fork()) == 0:
        os._exit(store.backend is parents)
    assert os.waitpid(child, 0)[1] == 0
    assert store.backend is parents


def test_a_users_own_back_end_is_theirs_to_close():
    mine = Flaky()
    with open_store(mine) as store:
        for announcer in opening.open_announcers(store, mine):
            announcer.close()
    assert not mine.closed
