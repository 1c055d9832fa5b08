"""Makes `threading` wait in the scheduler, and with it every `Event`, `Condition` and `Future`.

All of those are written in Python over one kind of lock and one clock, so it is enough to replace
these. That affects the whole interpreter, which is why the simulator has a process to itself.
"""

import threading
from unittest import mock

from greenlet import getcurrent

from corrie.runtime import env


def simulated_locks(scheduler, preemption_chance):
    """With that chance, a thread that is about to take a lock lets the others run first."""

    class Lock:
        def __init__(self):
            self._is_held, self._waiters = False, []

        def acquire(self, blocking=True, timeout=-1):
            may_wait = blocking and scheduler.process.tasks and scheduler.process.is_alive
            if may_wait and preemption_chance and scheduler.random.random() < preemption_chance:
                scheduler.sleep(0)
            deadline = None if timeout < 0 else scheduler.now + timeout
            while self._is_held:
                if not blocking or (deadline is not None and scheduler.now >= deadline):
                    return False
                scheduler.wait(self._waiters, deadline and deadline - scheduler.now)
            self._is_held = True
            return True

        __enter__ = acquire

        def release(self, *_):
            self._is_held = False
            if self._waiters:
                scheduler.wake(self._waiters)

        __exit__ = release

    return mock.patch.multiple(
        threading,
        Lock=Lock,
        _allocate_lock=Lock,
        RLock=threading._PyRLock,
        get_ident=getcurrent,
        _time=env.monotonic,
    )
