"""Processes, threads and time, on one real thread, in an order that a seed chooses.

Each simulated thread is a greenlet. It runs until it waits, and the clock then jumps to whatever is
due next. Every wait ends a little late, by a random amount, and that decides the order of steps.
"""

import heapq
import itertools
import math
import random
from functools import partial

from greenlet import getcurrent, greenlet

from corrie.runtime import env

START_TIME = 1_800_000_000.0


class Killed(BaseException):
    """Unwinds the threads of a process that has crashed. Nothing that they do has any effect."""


class Violation(Exception):
    """corrie has broken one of its promises."""


class Process:
    def __init__(self, name):
        self.name, self.tasks = name, []
        self.is_alive, self.paused_until, self.clock_error = True, 0.0, 0.0


class Task(greenlet):
    def __init__(self, scheduler, process, name, work):
        super().__init__(parent=scheduler.main)
        self.process, self.name, self.has_ended = process, name, False
        self.wait_number = 0
        """Rises with each wait that ends, so that the other ways to end it are ignored."""
        self._scheduler, self._work, self._joiners = scheduler, work, []

    def run(self):
        try:
            if self.process.is_alive:
                self._work()
        except Killed:
            pass
        except Exception as error:
            if self.process.is_alive:
                self._scheduler.fail(error)
        self._work, self.has_ended = None, True
        self.process.tasks.remove(self)
        self._scheduler.wake(self._joiners)

    def is_alive(self):
        return not self.has_ended

    def join(self, timeout=None):
        if not self.has_ended and self.process.is_alive and getcurrent() is not self:
            self._scheduler.wait(self._joiners, timeout)


class Loop:
    def __init__(self, scheduler, name, step, delay_seconds):
        self._scheduler, self._sleeper = scheduler, []
        self._is_woken = self._is_stopped = False
        self.join = scheduler.start_task(name, partial(self._run, step, delay_seconds)).join

    def wake(self):
        self._is_woken = True
        self._scheduler.wake(self._sleeper)

    def stop(self):
        self._is_stopped = True
        self.wake()

    def _run(self, step, seconds):
        while seconds is not None and not self._is_stopped:
            self._scheduler.wait(self._sleeper, 0 if self._is_woken else seconds)
            if seconds > 0:
                self._is_woken = False
            if not self._is_stopped:
                seconds = step()


class Scheduler(env.Env):
    def __init__(self, seed):
        self.random, self.main = random.Random(seed), getcurrent()
        self.now, self.trace, self.failure = 0.0, [], None
        self._lateness_seconds = self.random.choice([0.0001, 0.002, 0.02])
        self._due, self._order = [], itertools.count()
        self._processes = []

    # What corrie calls.

    def time(self):
        return START_TIME + self.now + self.process.clock_error

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.wait([], seconds)

    def uniform(self, low, high):
        return self.random.uniform(low, high)

    def random_bytes(self, count):
        return self.random.randbytes(count)

    def has_signals(self):
        return False

    def start_task(self, name, work, is_daemon=True):
        return self._start(self.process, name, work)

    def start_loop(self, name, step, delay_seconds):
        return Loop(self, name, step, delay_seconds)

    # What the simulation calls.

    @property
    def process(self):
        return getattr(getcurrent(), "process", _OUTSIDE)

    def start_process(self, name, main):
        self._processes.append(process := Process(f"{name}#{len(self._processes)}"))
        return self._start(process, "main", main)

    def kill(self, process):
        """The main thread unwinds last, so that it finds no lock held."""
        process.is_alive, process.paused_until = False, 0.0
        for task in reversed(process.tasks):
            self._resume_at(self.now, task)

    def call_later(self, seconds, callback):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), callback, None))

    def wait(self, waiters, timeout):
        """Until `wake(waiters)`, or the timeout if there is one."""
        task = getcurrent()
        if task.process.is_alive:
            waiters.append((task, task.wait_number))
            if timeout is not None and timeout < math.inf:
                self._resume_at(self.now + max(timeout, 0) + self._lateness(), task)
            self.main.switch()
        if not task.process.is_alive:
            raise Killed

    def wake(self, waiters):
        for task, wait_number in waiters:
            if task.wait_number == wait_number:
                self._resume_at(self.now + self._lateness(), task)
        waiters.clear()

    def note(self, *what):
        task = getcurrent()
        self.trace.append((self.now, self.process.name, getattr(task, "name", ""), *what))

    def fail(self, error):
        """Ends the run. Raising would not do, as corrie catches what callbacks and stores raise."""
        self.failure = self.failure or error

    def check(self, holds, message):
        if not holds:
            self.note("VIOLATION", message)
            self.fail(Violation(message))

    def run(self, main):
        """Runs `main` and all that it starts, until it ends or something fails."""
        director = self.start_process("simulation", main)
        while self.failure is None and not director.has_ended:
            self._step()
        failure, steps = self.failure, len(self.trace)
        self._due.clear()
        for process in self._processes:
            self.kill(process)
        while self._due:
            self._step()
        self.failure, self.trace[steps:] = failure, []

    def _step(self):
        time, _, task, wait_number = heapq.heappop(self._due)
        if wait_number is None:
            self.now = time
            task()
        elif wait_number == task.wait_number:
            self.now = time
            if task.process.paused_until > time:
                self._resume_at(task.process.paused_until + self._lateness(), task)
            else:
                task.wait_number += 1
                task.switch()

    def _start(self, process, name, work):
        process.tasks.append(task := Task(self, process, name, work))
        self._resume_at(self.now + self._lateness(), task)
        return task

    def _resume_at(self, time, task):
        heapq.heappush(self._due, (time, next(self._order), task, task.wait_number))

    def _lateness(self):
        """Mostly small, and now and then as long as many other steps."""
        return self._lateness_seconds * self.random.random() ** 8 * 5 + 1e-6


_OUTSIDE = Process("outside")
