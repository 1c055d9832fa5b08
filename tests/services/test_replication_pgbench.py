"""pgbench's transfers, while the replicator is killed and the server is restarted.

Each transaction adds one amount to an account, a teller, a branch and the history. So the four sums
are equal in every state of the database, and differ if part of a transaction is lost or repeated.
Every round ends with SIGKILL, whatever other fault it has.
"""

import time
from contextlib import contextmanager
from functools import partial
from random import Random

import pyarrow.compute as pc
import pytest

import corrie
from tests.rounds import rounds
from tests.services.dialects import EVERY_SERVER
from tests.services.replicating import (
    assert_equal_columns,
    current_state,
    every_state,
    replicating_process,
    wait_until,
)

SERVERS = EVERY_SERVER
AMOUNTS = {
    "pgbench_accounts": "abalance",
    "pgbench_tellers": "tbalance",
    "pgbench_branches": "bbalance",
    "pgbench_history": "delta",
}
TABLES = list(AMOUNTS)
KEYS = dict(zip(TABLES, ["aid", "tid", "bid", "id"], strict=True))

pytestmark = pytest.mark.soak


@pytest.fixture
def bank(database):
    database.execute(f"""
        CREATE TABLE pgbench_branches (bid int PRIMARY KEY, bbalance int);
        CREATE TABLE pgbench_tellers (tid int PRIMARY KEY, tbalance int);
        CREATE TABLE pgbench_accounts (aid int PRIMARY KEY, abalance int);
        CREATE TABLE pgbench_history
            (id serial, tid int, bid int, aid int, delta int, mtime date, PRIMARY KEY (id));
        INSERT INTO pgbench_branches VALUES (1, 0);
        INSERT INTO pgbench_tellers SELECT n, 0 FROM {database.numbers(1, 10)};
        INSERT INTO pgbench_accounts SELECT n, 0 FROM {database.numbers(1, 100_000)}""")
    return database


@contextmanager
def transfers(bank, seed):
    before = count_transfers(bank)
    with bank.transferring(seed) as process:
        try:
            wait_until(lambda: count_transfers(bank) > before)
            yield
        finally:
            process.kill()


def count_transfers(bank):
    return bank.value("SELECT count(*) FROM pgbench_history")


def sums(state):
    return [
        pc.sum(state[table].to_arrow(columns=[column])[column], min_count=0).as_py()
        for table, column in AMOUNTS.items()
    ]


@contextmanager
def auditing(store, **options):
    """A consumer whose every state is checked."""
    served = []

    def note(old, new):
        served.append((sums(new), len(new["pgbench_history"])))

    with corrie.Consumer(store, wait=False, timeout=600, **options) as consumer:
        consumer.subscribe(note)
        yield consumer
    assert_balanced(served)


def assert_balanced(versions):
    """Each is its four sums and its number of transfers."""
    assert len(versions) > 1
    assert [totals for totals, _ in versions if len(set(totals)) > 1] == []
    counts = [count for _, count in versions]
    assert counts == sorted(counts)


def assert_ends_equal(bank, store, consumer):
    # The last transaction of a killed client may still be on its way to a commit.
    wait_until(lambda: not bank.transferrers())
    assert_equal_columns(bank, current_state(bank, consumer), KEYS)
    assert_balanced([(sums(it), len(it["pgbench_history"])) for it in every_state(store)])


@pytest.mark.parametrize("seed", range(rounds(1, 8)))
def test_balances_agree_through_kills_and_restarts(server, bank, tmp_path, seed):
    pick, store = Random(seed), tmp_path / "store"
    replicator = partial(replicating_process, bank, store, TABLES)
    faults = ["early kill", "fast", "immediate"] * rounds(1, 5) + ["kill", "both"] * rounds(0, 8)
    pick.shuffle(faults)
    with auditing(store, shared=True, cache_dir=tmp_path / "cache") as consumer:
        with transfers(bank, seed), replicator():
            current_state(bank, consumer)
        copies = bank.copies()
        assert copies == len(TABLES)

        for fault in faults:
            with transfers(bank, pick.randrange(2**31)), replicator():
                if fault != "early kill":
                    current_state(bank, consumer)
                time.sleep(pick.uniform(0, 1 if fault == "early kill" else 0.4))
                if fault in ("fast", "immediate"):
                    server.restart(fault)
                    with transfers(bank, pick.randrange(2**31)):
                        current_state(bank, consumer)
                elif fault == "both":
                    server.shut_down("immediate")
            if fault == "both":
                server.start()

        with replicator():
            assert_ends_equal(bank, store, consumer)
    assert bank.copies() == copies


@pytest.mark.parametrize("seed", range(rounds(1, 10)))
def test_a_first_copy_that_is_killed_is_made_again(bank, tmp_path, seed):
    pick, store = Random(seed), tmp_path / "store"
    replicator = partial(replicating_process, bank, store, TABLES)
    with auditing(store) as consumer:
        with transfers(bank, seed):
            with replicator():
                wait_until(bank.copies)
                time.sleep(pick.uniform(0, 0.05) + pick.choice([0, 0.2]))
            with replicator():
                for _ in range(5):
                    time.sleep(0.05)
                    current_state(bank, consumer)
        with replicator():
            assert_ends_equal(bank, store, consumer)
    assert len(bank.made()) == bank.things_made
