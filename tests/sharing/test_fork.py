"""Each fork is made in a worker, since the test process has threads of its own."""

import pickle

import pytest

import corrie
from tests.engine.films import Film
from tests.sharing.host import eventually

SHARED = pytest.mark.parametrize("shared", [False, True])

FORK = """
def fork(work):
    '''Returns a function that waits for what `work` gives in a child.'''
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            result = work()
        except BaseException as error:
            result = repr(error)
        os.write(writer, pickle.dumps(result))
        os._exit(0)
    os.close(writer)
    return lambda: (pickle.load(open(reader, 'rb')), os.waitpid(pid, 0))[0]
"""


def parent_of(host, shared):
    parent = host.process()
    parent(FORK)
    parent(f"c = corrie.Consumer({host.arguments if shared else repr(str(host.store))})")
    return parent


@SHARED
def test_parent_and_child_both_go_on_following(host, shared):
    parent = parent_of(host, shared)
    parent("films = c.table(Film); calls = []; c.subscribe(lambda old, new: calls.append(new))")
    parent(
        "def follow():\n"
        "    while not calls: time.sleep(0.01)\n"
        "    return films[0].title, c.status().condition"
    )
    parent("child = fork(follow)")
    assert parent.title_at(host.retitle("New")) == "New"
    assert parent("child()") == ["New", "current"]


@SHARED
def test_a_fork_in_the_middle_of_a_refresh_does_not_deadlock_the_child(host, shared):
    parent = parent_of(host, shared)
    parent(
        "import threading; inside, go, me = threading.Event(), threading.Event(), os.getpid()\n"
        "c.add_listener(lambda _: os.getpid() == me and (inside.set(), go.wait()))"
    )
    version = host.retitle("New")
    assert parent("inside.wait(20)")
    parent(f"child = fork(lambda: c.wait_for({version}, 20)[Film][0].title); go.set()")
    assert parent("child()") == "New"


@SHARED
def test_a_child_that_closes_its_consumer_leaves_the_parents_alone(host, shared):
    parent = parent_of(host, shared)
    files = host.files()
    assert parent("fork(c.close)()") is None
    assert host.files() == files
    assert parent.title_at(host.retitle("New")) == "New"
    assert parent("c.status().condition") == "current"


def test_a_child_takes_over_when_its_parent_dies(host, tmp_path):
    parent, answer = parent_of(host, shared=True), tmp_path / "answer"
    parent.title_at(host.retitle("One"))
    parent(
        "def outlive():\n"
        "    os.close(1)\n"
        f"    state = c.wait_for({host.producer.version + 1}, 20)\n"
        f"    os.symlink(state[Film][0].title, {str(answer)!r})\n"
        "fork(outlive)"
    )
    parent.kill()
    host.retitle("Two")
    eventually(answer.is_symlink)
    assert str(answer.readlink()) == "Two"


@SHARED
def test_consumers_live_tables_and_states_pickle_as_a_way_to_attach(host, shared):
    with host.consumer() if shared else corrie.Consumer(host.store) as consumer:
        sent = pickle.dumps((consumer, consumer.table(Film), consumer.state))
        assert len(sent) < 2_000
        consumer.wait_for(host.retitle("One"), 20)
        worker = host.process()
        worker(f"c, live, state = pickle.loads({sent!r})")
        assert worker("state.version, state[Film][0].title") == [host.version, "Film 0"]
        assert worker("live[0].title, bool(mapped())") == ["One", shared]
        assert worker.title_at(host.retitle("Two")) == "Two"


def test_what_cannot_attach_elsewhere_says_so(host):
    with pytest.raises(corrie.CorrieError, match="only a consumer's state"):
        pickle.dumps(host.producer.state)
    with pytest.raises(corrie.CorrieError, match="pass its state"):
        pickle.dumps(host.producer.state[Film])
