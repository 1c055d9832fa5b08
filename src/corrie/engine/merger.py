"""Large merges in the background, so that no refresh or cycle waits for one.

A merge's index parts serve only the state that it began on, and that state's descendants. So
`start` takes only a state that has been accepted, and `adopt` only one that descends from it.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from corrie.engine.base import resources
from corrie.engine.merging import Merge, large_merge
from corrie.engine.state import State
from corrie.engine.storage.dataset import Dataset
from corrie.runtime import env
from corrie.runtime.process import Process

log = logging.getLogger("corrie.engine")

RETRY_SECONDS = 10.0


class Job:
    """One merge. Layers that arrive meanwhile are stacked on its result."""

    task: env.Task

    def __init__(self, merge: Merge, data: Dataset) -> None:
        self.merge = merge
        self.level = merge.level_in(data) or 0
        self.result: Dataset | None = None
        self._process = Process()
        self._has_ended = False

    @property
    def is_running(self) -> bool:
        return not self._has_ended and self._process.is_current

    def end(self, result: Dataset | None) -> None:
        self.result, self._has_ended = result, True

    def is_outgrown_by(self, data: Dataset) -> bool:
        """Whether more has arrived meanwhile than one delta that changes every record."""
        if (level := self.merge.level_in(data)) is None:
            return False
        stack = data.by_name[self.merge.type_name]
        later = stack.segments[level + len(self.merge.segments) :]
        return sum(it.weight for it in later) > 2 * max(stack.count, stack.segments[0].weight)

    def adopted_by(self, data: Dataset) -> Dataset:
        result, name = self.result, self.merge.type_name
        if result is None or result.layouts is not data.layouts:
            return data
        if self.merge.level_in(data) is None:
            return data
        merged = result.by_name[name]
        data = self.merge.replaced(data, merged.segments[self.level], like=merged)
        data.indexes.adopt(result.indexes, {name: data.by_name[name]})
        return data


class Merger:
    """Does the large merges of one consumer or producer, which calls it one thread at a time.

    Merges of about the same size take turns, which bounds the threads and the memory. A far smaller
    one need not wait, so stacks stay short while a base is merged.
    """

    def __init__(self) -> None:
        self.on_result: Callable[[], object] = lambda: None
        """A merge's own thread calls this once there is something to adopt."""
        self._jobs: dict[int, Job] = {}
        self._retry_time = -math.inf

    @property
    def has_result(self) -> bool:
        return any(job.result is not None for job in self._jobs.values())

    def start(self, state: State) -> None:
        """Starts the merges that are due. The state's indexes must be ready."""
        data = state.data
        taken = {segment for job in self._jobs.values() for segment in job.merge.segments}
        for name in data.by_name:
            merge = large_merge(data, name, taken)
            if merge is None or env.monotonic() < self._retry_time:
                continue
            if (size_class := merge.weight.bit_length() // 2) not in self._jobs:
                self._start(size_class, Job(merge, data), data)

    def adopt(self, state: State) -> State:
        """The same version, with the results of the merges that have ended."""
        data, jobs = state.data, self._jobs
        behind = {job.merge.type_name for job in jobs.values() if job.is_outgrown_by(data)}
        for size_class, job in list(jobs.items()):
            if job.is_running and job.merge.type_name in behind:
                job.task.join()  # Or deltas that come faster than merges would fill the memory.
            if not job.is_running:
                data = job.adopted_by(data)
                jobs.pop(size_class)
        return state if data is state.data else state.with_data(data)

    def abandon(self) -> None:
        """Lets the running merges end unheeded."""
        self._jobs = {}

    def close(self) -> None:
        jobs, self._jobs = self._jobs, {}
        for job in jobs.values():
            job.task.join()

    def _start(self, size_class: int, job: Job, data: Dataset) -> None:
        # Refreshes and readers go on meanwhile, and need a core.
        allowed = resources.current()
        allowed = replace(allowed, threads=max(1, allowed.thread_count // 2))
        try:
            job.task = env.start_task("merge", partial(self._run, job, data, allowed))
        except RuntimeError as error:  # No thread is to be had, as when Python is exiting.
            self._put_off(job, error)
        else:
            self._jobs[size_class] = job

    def _run(self, job: Job, data: Dataset, allowed: resources.Resources) -> None:
        result = None
        try:
            with allowed.in_use():
                result = self._merged(job, data)
        except (MemoryError, OSError) as error:
            self._put_off(job, error)
        finally:
            job.end(result)
        if result is not None:
            self.on_result()

    def _merged(self, job: Job, data: Dataset) -> Dataset:
        merged = job.merge.run(data)
        merged.indexes.build_wanted(merged)
        return merged

    def _put_off(self, job: Job, error: Exception) -> None:
        self._retry_time = env.monotonic() + RETRY_SECONDS
        cause = str(error) or type(error).__name__
        log.warning(
            "cannot merge the layers of %s, and will try again: %s", job.merge.type_name, cause
        )
