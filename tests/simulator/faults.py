"""What can go wrong at a call to a store or a database.

Each seed turns on only some kinds of fault. A rare sequence then needs only its own kinds to come
together, and the others do not keep the run from getting that far.
"""

from collections import defaultdict

from tests.simulator.scheduler import Killed

LEASE_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 3 * LEASE_SECONDS
_LONGEST_JUMP_SECONDS = 5.0
_RECOVERY_SECONDS = 0.3
"""For a process that was held up to go on with what it was doing."""
_KINDS = ("crash", "pause", "slow", "error", "late", "repeat", "jump")

READ, WRITE, COMMIT = 0.4, 1, 3
"""How likely a fault is at each kind of call. There is most to get wrong around a commit."""


class Faults:
    def __init__(self, scheduler):
        self._scheduler, self._random = scheduler, scheduler.random
        self._kinds = self._random.sample(_KINDS, self._random.choice([1, 2, 3, 7]))
        self._chance = self._random.choice([0.02, 0.05, 0.1])
        self._latency_seconds = self._random.choice([0, 0.003, 0.02])
        self.are_on = True
        self._busy_until = 0.0
        self._call_count, self._late_writes = 0, defaultdict(list)
        """The writes that timed out, by the number of the call before which they land."""

    @property
    def are_over(self):
        """No process is still paused, and no write is still on its way."""
        return not self.are_on and self._scheduler.now > self._busy_until

    def call(self, what, effect, kind):
        """One request to a store: the way there, `effect` on the server, and the way back."""
        fault = self._draw(kind)
        is_after = fault is not None and kind != READ and self._random.random() < 0.5
        if fault == "late":
            if kind != READ:
                self._land_later(what, effect)
            fault, is_after = "error", False
        self._strike(None if is_after else fault, what, ConnectionError)
        self._call_count += 1
        for land in self._late_writes.pop(self._call_count, ()):
            land()
        result = effect()
        if fault == "repeat":
            # The client sends it again, and reports only the second answer.
            self._strike("slow" if self._random.random() < 0.2 else None, what, ConnectionError)
            result = effect()
        self._scheduler.note(*what, *([result] if isinstance(result, bool) else []))
        if is_after:
            self._strike(fault, what, ConnectionError)
        return result

    def may_strike(self, what, failure, kind=WRITE):
        """For a place where a call cannot land late, or twice."""
        fault = self._draw(kind)
        self._strike("error" if fault in ("late", "repeat") else fault, what, failure)
        self._scheduler.note(*what)

    def _draw(self, kind):
        if self.are_on and self._random.random() < self._chance * kind:
            return self._random.choice(self._kinds)
        return None

    def _strike(self, fault, what, failure):
        scheduler, process = self._scheduler, self._scheduler.process
        if not process.is_alive:
            raise failure("the process has crashed")
        scheduler.sleep(self._latency_seconds * self._random.random())
        if fault is None:
            return
        scheduler.note(fault.upper(), *what)
        match fault:
            case "crash":
                scheduler.kill(process)
                raise Killed
            case "pause":
                process.paused_until = scheduler.now + self._delay()
                scheduler.sleep(0)
            case "slow":
                scheduler.sleep(self._delay())
            case "error":
                raise failure("timed out")
            case "jump":
                process.clock_error = self._random.uniform(-1, 1) * _LONGEST_JUMP_SECONDS

    def _land_later(self, what, effect):
        """Just before one of the next calls, or after a delay if that is sooner."""
        pending = [effect] if self._scheduler.process.is_alive else []

        def land():
            try:
                if pending:
                    self._scheduler.note("LANDS", *what, pending.pop()())
            except OSError:
                self._scheduler.note("IS REFUSED", *what)

        self._late_writes[self._call_count + 2 + int(self._random.expovariate(0.05))].append(land)
        self._scheduler.call_later(self._delay(), land)

    def _delay(self):
        seconds = self._random.uniform(0, _LONGEST_PAUSE_SECONDS)
        self._busy_until = max(self._busy_until, self._scheduler.now + seconds + _RECOVERY_SECONDS)
        return seconds
