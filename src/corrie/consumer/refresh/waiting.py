"""Waiting for the first load, for a version or for the next change, with or without asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from corrie.consumer.refresh.refresher import Refresher
from corrie.consumer.refresh.waiters import StateTest
from corrie.engine.state import State
from corrie.errors import StoreError, UsageError, WaitTimeout
from corrie.runtime import env
from corrie.runtime.arguments import checked_version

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

    refresher.waiters.when(lambda _: True).add_done_callback(finish)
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


@contextmanager
def future_state(
    refresher: Refresher, version: int, timeout: float | None, exact: bool
) -> Iterator[Future[State]]:
    """A future for the version. A `TimeoutError` from the block gets its explanation."""
    wanted = checked_version(version)
    future = refresher.waiters.when(
        lambda state: state.version == wanted if exact else state.version >= wanted
    )
    if not future.done():
        refresher.threads.wake()
    try:
        yield future
    except TimeoutError as error:
        if isinstance(error, WaitTimeout):
            raise
        raise WaitTimeout(
            f"version {wanted} of {refresher.loader.url} did not come in {timeout:g} s; "
            + _why_not(refresher)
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
            new = await result_of(refresher.waiters.when(_other_than(old)))
        except UsageError:
            if refresher.threads.closed.is_set():
                return
            raise
        if old is not None:
            yield old, new
        old = new


def _other_than(old: State | None) -> StateTest:
    seen = None if old is None else (old.version, old.state_tag)
    return lambda state: (state.version, state.state_tag) != seen


def _why_not(refresher: Refresher) -> str:
    announced = refresher.held.announcement
    if not refresher.config.follows:
        return "this consumer does not follow, so call refresh()"
    if refresher.health.error is not None:
        return f"refreshes fail: {refresher.health.error}"
    if announced is None:
        return "the store has not answered"
    if announced.pinned:
        return f"consumers are pinned to {announced.version} until `corrie unpin`"
    return f"the store announces {announced.version}"
