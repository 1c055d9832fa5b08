import logging
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

import corrie
from corrie.store import Announcement
from corrie.store.backends import rocketmq
from corrie.testing.helpers import Item, eventually, put_item
from tests.services.servers import Rocket
from tests.services.suites import ServerAnnouncer, with_wrong_password
from tests.store.remote import assert_keeps_secret

SERVER = Rocket

LISTENS_FORKS_AND_DIES = """
import logging, os, sys, threading
from corrie.store.backends.rocketmq import RocketAnnouncer

logging.basicConfig(filename="app.log", filemode="w")
subscribed = threading.Event()
RocketAnnouncer(sys.argv[1]).listen(lambda _: subscribed.set())
assert subscribed.wait(100)
logging.error("still logging")
print(*(open(f"/proc/self/task/{it}/children").read() for it in os.listdir("/proc/self/task")))
sys.stdout.flush()
if os.fork() == 0:
    sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(autouse=True)
def own_lock_files(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TMPDIR", folder := str(tmp_path_factory.mktemp("groups")))
    monkeypatch.setattr("tempfile.tempdir", folder)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except OSError:
        return True


class TestAnnouncer(ServerAnnouncer):
    def test_each_listener_hears_all_of_its_own_dataset_in_a_group_that_is_used_again(
        self, server, name, monkeypatch
    ):
        def reaches(*listeners):
            ours.announce(Announcement(1))
            return all(Announcement(1) in heard for heard in listeners)

        def groups():
            stored = (server.folder / "store/config/subscriptionGroup.json").read_text()
            return set(re.findall(rf'"{name}-(\d+)"', stored))

        monkeypatch.setattr(rocketmq, "_LONG_POLL_SECONDS", 0)
        with ExitStack() as stack:
            ours, theirs = (
                stack.enter_context(closing(rocketmq.RocketAnnouncer(url)))
                for url in (server.url(name, f"group={name}"), server.url(f"{name}2"))
            )
            first, second, third = [], [], []
            stop_first = ours.listen(first.append)
            stack.callback(stop_first)
            stack.callback(ours.listen(second.append))
            eventually(lambda: reaches(first, second))
            sent = set(range(1, 21))
            for version in sent:
                theirs.announce(Announcement(version + 100))
                ours.announce(Announcement(version))
            for heard in (first, second):
                eventually(lambda heard=heard: {it.version for it in heard if it} == sent)
            stop_first()
            eventually(lambda: is_free(f"{name}-0") or is_free(f"{name}-1"))
            stack.callback(ours.listen(third.append))
            eventually(lambda: reaches(third))
        eventually(lambda: groups() == {"0", "1"})

    def test_a_failure_is_logged_with_its_cause_and_no_password(self, announcer, folder, caplog):
        caplog.set_level(logging.DEBUG)
        causes = {
            with_wrong_password(announcer): "signature",
            announcer.replace("/?", "/absent?"): "No topic route.*absent",
        }
        for item_id, (url, cause) in enumerate(causes.items()):
            with corrie.Producer(folder, Item, announcer=url) as producer:
                put_item(producer, item_id)
                eventually(lambda cause=cause: re.search(f"was not pushed.*{cause}", caplog.text))
        assert_keeps_secret(caplog)

    def test_the_client_leaves_the_programs_logs_and_home_alone_and_ends_with_it(
        self, announcer, tmp_path
    ):
        with subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", LISTENS_FORKS_AND_DIES, announcer],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=tmp_path,
            env=os.environ | {"HOME": str(tmp_path)},
        ) as program:
            (child,) = map(int, program.stdout.readline().split())
            eventually(lambda: has_ended(child))
        assert os.listdir(tmp_path) == ["app.log"]
        assert "still logging" in (tmp_path / "app.log").read_text()


def is_free(group):
    lock = rocketmq.FileLock.take(f"{os.environ['TMPDIR']}/corrie-{os.getuid()}-{group}")
    return lock is not None and not lock.release()


@pytest.mark.parametrize(
    ("rest", "message"),
    [("/a.b", "up to 100 letters"), ("?group=a/b", "up to 100 letters"), ("?ssl=1", "no option")],
)
def test_a_wrong_url_is_refused(tmp_path, rest, message):
    with pytest.raises(corrie.UsageError, match=message):
        corrie.Producer(tmp_path, Item, announcer=f"rocketmq://127.0.0.1:1{rest}")
