"""Consumers that are woken by the kernel. Their polls are made too rare to be what moves them."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import corrie
from corrie.consumer.loaders import direct
from corrie.consumer.loaders.shared import loader
from corrie.runtime import watching
from corrie.store.format.position import Checkpoint, Position
from tests.engine.films import Actor, Film
from tests.sharing.host import eventually, films

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")


@pytest.fixture
def no_polls(monkeypatch):
    monkeypatch.setattr(direct, "_DIRECTORY_POLL_SECONDS", 1e6)
    monkeypatch.setattr(loader, "WATCHED_MANIFEST_POLL_SECONDS", 1e6)


def watches():
    descriptor = watching._watcher.inotify.descriptor
    return Path(f"/proc/self/fdinfo/{descriptor}").read_text().count("inotify wd")


def test_the_announcement_wakes_the_poller_and_the_manifest_wakes_the_others(host, no_polls):
    with ExitStack() as stack:
        consumers = [stack.enter_context(host.consumer()) for _ in range(3)]
        for consumer in consumers:
            consumer._threads.wake()  # For the first poll, which elects the poller.
        for title in "abc":
            version = host.retitle(title)
            eventually(lambda version=version: all(it.version == version for it in consumers))
        host.producer.advance(Checkpoint(position := Position("log", 7)))
        eventually(lambda: all(it._refresher.held.position == position for it in consumers))


def test_a_directory_is_watched_again_after_it_is_replaced_and_no_longer_once_closed(
    tmp_path, no_polls
):
    def publish(count):
        shutil.rmtree(store, ignore_errors=True)
        with corrie.Producer(store, Film) as producer:
            producer.publish(films(count))

    store = tmp_path / "store"
    publish(1)
    with corrie.Consumer(store) as consumer:
        corrie.Consumer(store).close()
        publish(2)
        eventually(lambda: len(consumer.state[Film]) == 2)
        before = watches()
    assert watches() < before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_its_parent_are_both_woken(host, no_polls):
    def wait():
        eventually(lambda: consumer.state[Film][0].title == "new")

    with corrie.Consumer(host.store) as consumer:
        is_ready, ready = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                os.write(ready, b"!")
                wait()
                consumer.close()
                os._exit(0)
            finally:
                os._exit(1)
        os.read(is_ready, 1)
        host.retitle("new")
        assert os.waitpid(pid, 0)[1] == 0
        wait()
        version = host.retitle("newer")
        eventually(lambda: consumer.version == version)
        os.close(is_ready), os.close(ready)


@pytest.mark.parametrize("lacking", ["instances", "watches"])
def test_polls_remain_when_the_kernel_refuses(host, monkeypatch, lacking):
    def refuse():
        raise OSError("Too many open files")

    if lacking == "instances":
        monkeypatch.setattr(watching, "_watcher", watching._Watcher())
        monkeypatch.setattr(watching, "_Inotify", refuse)
    else:
        monkeypatch.setattr(watching._Inotify, "add", lambda *_: -1)
    with host.consumer() as first, host.consumer() as second:
        version = host.retitle("new")
        eventually(lambda: first.version == second.version == version)


def test_a_waiter_does_not_depend_on_a_poller_that_sits_out_its_jitter(host):
    poller = host.worker("jitter=1e6")
    eventually(lambda: host.files("poller-*"))
    with host.consumer(jitter=1e6) as consumer:
        version = host.retitle("new")
        assert consumer.wait_for(version, 20)[Film][0].title == "new"
        assert poller("c.version") == host.version


def test_the_small_segments_of_a_version_share_one_file(host):
    with host.consumer(follow=False) as builder, host.consumer(follow=False) as other:
        before = set(host.files())
        with host.producer.update() as update:
            update.put(Film(0, "new", cast=[Actor(9999, "New")]))
        builder.refresh()
        assert len(set(host.files()) - before) == 1
        assert other.refresh()[Film][0].cast[0].name == "New"
