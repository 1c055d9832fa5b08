"""The process's consumer, and which of its states a request gets."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

from corrie.consumer import Consumer
from corrie.errors import CorrieError, NotFoundError, UsageError, WaitTimeout
from corrie.orm.rows import Tables, Unavailable
from corrie.orm.settings import Settings
from corrie.runtime import env
from corrie.store.format.position import Position

log = logging.getLogger("corrie.orm")

_HEARTBEAT_CHECK_SECONDS = 1.0


class NoState:
    """Stands in for a state, so that a request fails only if it reads a record."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getitem__(self, type_name: str) -> NoReturn:
        raise Unavailable(self._reason)


class Following:
    """Any thread may use it. After a fork, the child goes on with the same consumer."""

    def __init__(self, store: Any, settings: Settings, type_names: Iterable[str]) -> None:
        self._store, self._settings, self._type_names = store, settings, list(type_names)
        self._lock = threading.Lock()
        self._consumer: Consumer | None = None
        self._missed: dict[str, int] = {}
        """For each log, the least offset that did not come in time, until it has come."""
        self._next_check = float("-inf")
        self._silence: NoState | None = None

    def consumer(self) -> Consumer:
        """The first call blocks for one attempt at loading."""
        if self._consumer is None:
            with self._lock:
                if self._consumer is None:
                    self._consumer = self._start()
        return self._consumer

    async def consumer_async(self) -> Consumer:
        return self._consumer or await asyncio.to_thread(self.consumer)

    def newest(self) -> Tables:
        consumer = self._consumer or self.consumer()
        try:
            return consumer.state
        except UsageError as error:
            return NoState(f"{str(error).partition(';')[0]}; is the replicator running?")

    async def for_request(self, position: Position | None, *, is_async: bool) -> Tables:
        """A sync caller runs it with `blocking.result_of`."""
        consumer = await self.consumer_async() if is_async else self.consumer()
        if self._is_check_due():
            if is_async:
                await asyncio.to_thread(self._check_heartbeat)
            else:
                self._check_heartbeat()
        if self._silence is not None or position is None:
            return self._silence or self.newest()
        text, seconds = str(position), self._patience(position)
        try:
            if is_async:
                return await consumer.wait_for_position_async(text, seconds)
            return consumer.wait_for_position(text, seconds)
        except WaitTimeout as error:
            return self._behind(position, error)

    def when_behind(self, reason: str) -> Tables:
        """For a request that cannot be shown its own writes."""
        return NoState(reason) if self._settings.fails_when_behind else self.newest()

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()

    def _start(self) -> Consumer:
        options = {"shared": True, **self._settings.consumer}
        consumer = Consumer(self._store, announcer=self._settings.announcer, wait=False, **options)
        try:
            state = consumer.refresh()
        except CorrieError:
            return consumer  # It logs the cause, and goes on trying.
        for name in self._type_names:
            with suppress(NotFoundError):
                state[name].key_index()  # Now, so that no request waits for it.
        return consumer

    def _patience(self, position: Position) -> float:
        """No time at all, while an earlier position that was waited for in vain has not come.

        So a replicator that is down costs each process one wait, and not one for each request.
        """
        missed = self._missed.get(position.log)
        if missed is not None:
            try:
                self.consumer().wait_for_position(str(Position(position.log, missed)), 0)
            except WaitTimeout:
                return 0 if position.offset >= missed else self._settings.wait_seconds
            if self._missed.pop(position.log, None) is not None:
                log.info("the dataset has caught up with the database")
        return self._settings.wait_seconds

    def _behind(self, position: Position, error: WaitTimeout) -> Tables:
        missed = self._missed.get(position.log)
        if missed is None:
            log.warning("requests do not see their own writes: %s", error)
        if missed is None or position.offset < missed:
            self._missed[position.log] = position.offset
        return self.when_behind(str(error))

    def _is_check_due(self) -> bool:
        if self._settings.max_silence_seconds is None or env.monotonic() < self._next_check:
            return False
        self._next_check = env.monotonic() + _HEARTBEAT_CHECK_SECONDS
        return True

    def _check_heartbeat(self) -> None:
        limit = self._settings.max_silence_seconds
        assert limit is not None
        status = self.consumer().status()
        silence = status.seconds_since_heartbeat
        if silence is not None and silence <= limit:
            self._silence = None
            self._next_check = max(self._next_check, env.monotonic() + limit - silence)
        else:
            cause = f": {status.error}" if status.error else ""
            self._silence = NoState(f"the replicator has not been heard for {limit:g} s{cause}")
