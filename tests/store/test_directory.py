import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from corrie import Producer
from corrie.errors import StoreError
from corrie.store import DirectoryStore, open_store
from corrie.testing.helpers import Item, put_item


def test_reading_creates_nothing(tmp_path):
    with open_store(tmp_path / "misspelt") as store:
        assert (store.read("announced.version"), store.open("x"), store.list("")) == (
            None,
            None,
            (),
        )
    assert list(tmp_path.iterdir()) == []


def test_a_file_in_place_of_the_directory_is_a_failure_and_not_an_empty_store(tmp_path):
    (tmp_path / "file").touch()
    with open_store(tmp_path / "file") as store:
        for call in (lambda: store.read("announced.version"), lambda: store.list(""), store.lock):
            with pytest.raises(StoreError, match=r"/file.*[Nn]ot a directory"):
                call()


@pytest.mark.parametrize("clock_error_seconds", [0, 3600])
def test_the_announcement_is_dated_later_each_time(tmp_path, clock_error_seconds):
    store, path = DirectoryStore(tmp_path), tmp_path / "announced.version"
    store.swap("announced.version", b"0", None)
    os.utime(path, (path.stat().st_mtime + clock_error_seconds,) * 2)
    for version in range(1, 20):
        before_ms = path.stat().st_mtime_ns // 10**6
        assert store.swap("announced.version", b"%d" % version, store.read("announced.version"))
        assert path.stat().st_mtime_ns // 10**6 > before_ms


def test_a_file_reaches_the_disk_before_it_gets_its_name(tmp_path, monkeypatch):
    flushed, renamed = {}, []
    fsync, replace = os.fsync, os.replace

    def noting_fsync(descriptor):
        fsync(descriptor)
        flushed[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    def noting_replace(source, target):
        renamed.append(flushed.get(os.stat(source).st_ino))
        replace(source, target)

    monkeypatch.setattr(os, "fsync", noting_fsync)
    monkeypatch.setattr(os, "replace", noting_replace)
    store = DirectoryStore(tmp_path / "new" / "store")
    with store.create("snapshot-1") as stream:
        stream.write(b"blob")
    store.swap("corrie/head", b"head too", None)
    assert renamed == [4, 8]
    assert {tmp_path.stat().st_ino, (tmp_path / "new").stat().st_ino} <= flushed.keys()

    flushed.clear()
    store.sync("corrie/")
    assert list(flushed) == [(tmp_path / "new/store/corrie").stat().st_ino]


def test_so_does_each_file_of_a_small_version(tmp_path, monkeypatch):
    flushed, early = set(), []
    fsync, replace = os.fsync, os.replace

    def content_of(file):
        return os.stat(file).st_ino, os.stat(file).st_size, os.stat(file).st_mtime_ns

    def noting_replace(source, target):
        if content_of(source) not in flushed:
            early.append(target)
        replace(source, target)

    with Producer(tmp_path, Item, heartbeat=None, snapshot_every=9) as producer:
        put_item(producer, 1)
        monkeypatch.setattr(os, "fsync", lambda file: fsync(file) or flushed.add(content_of(file)))
        monkeypatch.setattr(os, "replace", noting_replace)
        put_item(producer, 2)
    assert flushed and not early


def test_a_subclass_sees_every_blob_that_is_written(tmp_path):
    class Noting(DirectoryStore):
        @contextmanager
        def create(self, name):
            yield (buffer := io.BytesIO())
            written.append(name)
            with super().create(name) as stream:
                stream.write(buffer.getvalue())

    written = []
    with Producer(Noting(tmp_path), Item, heartbeat=None, snapshot_every=9) as producer:
        put_item(producer, 1)
        put_item(producer, 2)
    assert len(written) == len(list(tmp_path.glob("*-*"))) == 5


def test_copying_the_store_in_the_same_process_does_not_drop_the_lock(tmp_path):
    lock = DirectoryStore(tmp_path / "store").lock()
    shutil.copytree(tmp_path / "store", tmp_path / "backup")
    probe = "import sys, corrie.store as s; sys.exit(s.DirectoryStore(sys.argv[1]).lock() is None)"
    assert subprocess.run([sys.executable, "-c", probe, tmp_path / "store"]).returncode == 1
    lock.release()


HOLDER = """
import os, sys
from corrie.store import DirectoryStore
store = DirectoryStore(sys.argv[1])
lock = store.lock()
with store.create("snapshot-1") as stream:
    if os.fork() == 0:
        lock.release()
        print("child", store.lock() is None, flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_the_lock_dies_with_its_process_though_a_forked_child_lives_on(tmp_path):
    store = DirectoryStore(tmp_path)
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"child True\n"
        assert store.lock() is None
        assert len(list(store.list("corrie/tmp/"))) == 1
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        lock = store.lock()
        assert lock is not None
        assert list(store.list("corrie/tmp/")) == []
        lock.release()
