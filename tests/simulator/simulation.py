"""One run of the simulator, which depends on nothing but its seed."""

import hashlib
import logging
import traceback
from typing import NamedTuple

import pyarrow.compute

import corrie
from corrie.runtime import env
from tests.simulator.locks import simulated_locks
from tests.simulator.pipelines import Pipelines
from tests.simulator.producers import Producers
from tests.simulator.replicators import Replicators
from tests.simulator.scheduler import Killed, Scheduler

# These import modules that have locks, which must be real ones: they outlive every run.
pyarrow.compute.equal(pyarrow.array([0]), 0)

SCENARIOS = [Producers, Replicators, Producers, Pipelines]


class Outcome(NamedTuple):
    seed: int
    failure: str | None
    trace: list

    def lines(self):
        for time, process, thread, *what in self.trace:
            yield f"{time:9.4f} {process:14} {thread:10} {' '.join(map(str, what))}"

    def digest(self):
        return hashlib.sha256(repr(self.trace).encode()).hexdigest()[:16]


def simulate(seed):
    scheduler, scenario = Scheduler(seed), SCENARIOS[seed % len(SCENARIOS)]
    logger, handler = logging.getLogger("corrie"), _Log(scheduler)
    logger.addHandler(handler)
    with env.using(scheduler), simulated_locks(scheduler, scheduler.random.choice([0, 0, 0.05])):
        scheduler.run(scenario(scheduler).run)
    logger.removeHandler(handler)
    failure = scheduler.failure and "".join(traceback.format_exception(scheduler.failure))
    return Outcome(seed, failure, scheduler.trace)


class _Log(logging.Handler):
    """corrie logs a background thread's error and goes on. Only one of its own is expected."""

    def __init__(self, scheduler):
        super().__init__()
        self._scheduler = scheduler

    def handle(self, record):
        if self._scheduler.process.is_alive:
            self._scheduler.note("logs", record.msg)
            error = record.exc_info and record.exc_info[1]
            if error and not isinstance(error, corrie.CorrieError | Killed):
                self._scheduler.fail(error)
