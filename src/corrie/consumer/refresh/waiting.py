"""Waiting for the first load, a version, a position or the next change, with asyncio or without."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import NamedTuple, TypeVar

from corrie.consumer.refresh.refresher import Refresher
from corrie.consumer.refresh.waiters import StateTest
from corrie.engine.state import State
from corrie.errors import StoreError, UsageError, WaitTimeout
from corrie.runtime import env
from corrie.runtime.arguments import checked_version
from corrie.store.format.announcement import Announcement
from corrie.store.format.position import Checkpoint, Position

T = TypeVar("T")


class LoadTimeout(WaitTimeout, StoreError):
    """The first load did not finish in time."""


def first_load(refresher: Refresher) -> Future[int]:
    """It gives the version, since a future that held the state would keep it for ever."""
    loaded: Future[int] = Future()
    loaded.set_running_or_notify_cancel()  # Many may wait for it, so none may cancel it.

    def finish(first: Future[State]) -> None:
        if (error := first.exception()) is not None:
            loaded.set_exception(error)
        else:
            loaded.set_result(first.result().version)

    refresher.when(lambda *_: True).add_done_callback(finish)
    return loaded


def limit_first_load(
    refresher: Refresher, loaded: Future[int], version: int | None, timeout: float
) -> None:
    """When the time is up, starts from the cache, or else gives up for good."""

    def watch() -> None:
        if futures.wait([loaded], timeout).done:
            return
        cause = refresher.health.error or "the store is slow, or does not answer"
        error: Exception = LoadTimeout(
            f"nothing of {refresher.loader.url} was loaded in {timeout:g} s: {cause}"
        )
        try:
            if refresher.fall_back(version) or refresher.held.state is not None:
                return
        except Exception as failure:
            error = failure
        refresher.threads.stop()
        refresher.waiters.end(error)

    env.start_task("timeout", watch)


class Goal(NamedTuple):
    name: str
    is_met: StateTest
    explain: Callable[[Announcement], str]
    """Why a sound announcement does not meet it."""


def version_goal(version: int, exact: bool) -> Goal:
    wanted = checked_version(version)
    return Goal(
        f"version {wanted}",
        lambda state, _: state.version == wanted if exact else state.version >= wanted,
        lambda announced: f"the store announces {announced.version}",
    )


def position_goal(wanted: Position) -> Goal:
    def explain(announced: Announcement) -> str:
        checkpoint = Checkpoint.in_metadata(announced.metadata)
        if checkpoint is None:
            return f"version {announced.version} has no position, as no replicator published it"
        found = checkpoint.position
        if found.log != wanted.log:
            return f"the store is at {found}, in the log of another database, or of a restored one"
        if found.has_reached(wanted):
            return f"version {announced.version} has it, but is not loaded yet"
        return f"the store is at {found}; is the replicator running?"

    return Goal(
        f"position {wanted}", lambda _, held: held is not None and held.has_reached(wanted), explain
    )


@contextmanager
def future_state(
    refresher: Refresher, goal: Goal, timeout: float | None
) -> Iterator[Future[State]]:
    """A future for the goal. A `TimeoutError` from the block gets its explanation."""
    future = refresher.when(goal.is_met)
    try:
        with nullcontext() if future.done() else refresher.demand.waiting_for(future):
            yield future
    except TimeoutError as error:
        if isinstance(error, WaitTimeout):
            raise
        raise WaitTimeout(
            f"{goal.name} of {refresher.loader.url} did not come in {timeout:g} s; "
            + _why_not(refresher, goal)
        ) from None
    finally:
        future.cancel()


async def result_of(future: Future[T], timeout: float | None = None) -> T:
    import asyncio  # Slow to import, and whoever awaits this has done so already.

    if future.done():
        return future.result()
    return await asyncio.wait_for(asyncio.wrap_future(future), timeout)


async def changes(
    refresher: Refresher, old: State | None, *, keep_alive: object
) -> AsyncIterator[tuple[State, State]]:
    """Nothing is queued: each turn of the loop gets whatever is newest by then."""
    while True:
        try:
            new = await result_of(refresher.when(_other_than(old)))
        except UsageError:
            if refresher.threads.closed.is_set():
                return
            raise
        if old is not None:
            yield old, new
        old = new


def _other_than(old: State | None) -> StateTest:
    seen = None if old is None else (old.version, old.state_tag)
    return lambda state, _: (state.version, state.state_tag) != seen


def _why_not(refresher: Refresher, goal: Goal) -> str:
    announced = refresher.held.announcement
    if not refresher.config.follows:
        return "this consumer does not follow, so call refresh()"
    if refresher.health.error is not None:
        return f"refreshes fail: {refresher.health.error}"
    if announced is None:
        return "the store has not answered"
    if announced.pinned:
        return f"consumers are pinned to {announced.version} until `corrie unpin`"
    return goal.explain(announced)
