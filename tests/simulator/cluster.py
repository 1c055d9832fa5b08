"""What every scenario has: a store, consumers that follow it, and an operator.

A run has two halves. First the scenario's writers work among faults. Then the faults stop, and
everything must converge.
"""

import math
from abc import ABC, abstractmethod

import corrie
from corrie.consumer.events import BlobRejected, RefreshSucceeded
from corrie.store.errors import FencedError, VersionError
from tests.simulator.faults import Faults
from tests.simulator.history import History
from tests.simulator.store import Announcer, Store

_CONVERGENCE_SECONDS = 60


class Cluster(ABC):
    def __init__(self, scheduler):
        self.scheduler, self.random, self.check = scheduler, scheduler.random, scheduler.check
        self.faults, self.history = Faults(scheduler), History(scheduler, self.note_commit)
        self.store = Store(scheduler, self.faults, self._note_change)
        self.announcer = self.random.choice([None, Announcer(scheduler, self.faults)])
        self.is_calm = False
        """True in the second half. Earlier faults still have effects until `faults.are_over`."""
        self._consumers = {}

    # What a scenario provides.

    @abstractmethod
    def start_writers(self):
        """Starts the processes that change the data. They make no new changes once it is calm."""

    @abstractmethod
    def note_commit(self, head):
        """The head has a new version, or new metadata."""

    @abstractmethod
    def check_content(self, state):
        """The state must hold what its version was meant to."""

    @abstractmethod
    def is_complete(self, state):
        """Whether the state has all that was acknowledged, and the writers are done."""

    def use(self, consumer):
        """What an application does with its consumer, for a while."""
        self.scheduler.sleep(60)

    # The run.

    def run(self):
        self.start_writers()
        for number in range(self.random.choice([1, 1, 2])):
            self.supervise(f"consumer{number}", lambda number=number: self._consume(number))
        operator = self.supervise("operator", self._operate, until=lambda: self.is_calm)
        for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 3, 8])):
            self.scheduler.sleep(self.random.uniform(0.3, 1.2))
            is_full = self.random.random() < 0.1
            room = self.random.randint(0, 4) if is_full else math.inf
            self.store.most_files = len(self.store.files) + room
            self.scheduler.note("room for", room)

        self.scheduler.note("the faults stop")
        self.faults.are_on, self.store.most_files = False, math.inf
        self.is_calm = True
        operator.join()
        self._wait_until(lambda: self.faults.are_over, "the faults are over")
        # The operator's last unpin may have failed halfway, and is then repeated.
        if self.history.head["pin"] is not None or self.history.announces_pin:
            corrie.unpin(self.store, announcer=self.announcer)
        self._wait_until(self._has_converged, "all consumers have all that was acknowledged")
        self._verify()

    def supervise(self, name, main, until=lambda: False):
        """Runs `main` in one process after another. It may give up on an error of the store."""

        def tolerantly():
            try:
                main()
            except corrie.StoreError as error:
                if not self._is_expected(error):
                    raise

        def keep_running():
            while not until():
                (task := self.scheduler.start_process(name, tolerantly)).join()
                self.scheduler.kill(task.process)
                self.think(0.5)
                task.join()

        return self.scheduler.start_task(name, keep_running)

    def think(self, longest_seconds):
        self.scheduler.sleep(longest_seconds * self.random.random() ** 2)

    def _is_expected(self, error):
        """A fault caused it, a rival took over, a version is gone, or there is none yet."""
        is_early = "nothing is published" in str(error) or "nothing has been" in str(error)
        if is_early or isinstance(error, OSError | FencedError | VersionError):
            return True
        cause = error.__cause__ or error.__context__
        return cause is not None and self._is_expected(cause)

    def _note_change(self, name):
        self.history.note_change(self.store.files, name)

    def _wait_until(self, condition, what):
        deadline = self.scheduler.now + _CONVERGENCE_SECONDS
        while not condition():
            self.check(self.scheduler.now < deadline, f"it never happens that {what}")
            self.scheduler.sleep(0.1)

    def _has_converged(self):
        newest = self.history.head["version"]
        consumers = list(self._consumers.values())
        return (
            newest is not None
            and bool(consumers)
            and all(it is not None and it.version == newest for it in consumers)
            and all(self.is_complete(it.state) for it in consumers)
        )

    # Consumers.

    def _consume(self, number):
        self._consumers[number] = None
        while not self.history.parents:
            self.think(0.3)
        with corrie.Consumer(
            self.store,
            announcer=self.announcer,
            poll=self.random.choice([0.3, 1]),
            jitter=self.random.choice([0, 0, 0.3]),
            max_deltas=self.random.choice([None, 1]),
            listeners=[self._note_event],
        ) as consumer:
            self._consumers[number] = consumer
            while True:
                self.use(consumer)

    def _note_event(self, event):
        if isinstance(event, BlobRejected):
            self.check(False, f"a blob is damaged: {event.error}")
        elif isinstance(event, RefreshSucceeded):
            self.check_served(event.state)

    def check_served(self, state):
        self.scheduler.note("serves", state.version)
        is_announced = state.version in self.history.announced
        self.check(is_announced, f"version {state.version} is served, but was never announced")
        if is_announced:
            self.check_content(state)

    # The operator.

    def _operate(self):
        while True:
            self.think(1.5)
            if self.is_calm:
                return
            if not self.history.parents:
                continue
            match self.random.choice(["pin", "pin", "unpin", "unpin", "clean", "clean", "verify"]):
                case "pin":
                    version = self.random.choice(list(self.history.parents)[-4:])
                    self.scheduler.note("pins", version)
                    corrie.pin(self.store, version, announcer=self.announcer)
                case "unpin":
                    corrie.unpin(self.store, announcer=self.announcer)
                case "clean":
                    self.scheduler.note("cleans")
                    corrie.clean(self.store, keep=self.random.randint(1, 2))
                case "verify" if self.history.announced:
                    self._verify()

    def _verify(self):
        self.scheduler.note("verifies")
        problems = corrie.verify(self.store).problems
        self.check(not problems, f"verify finds: {problems}")
