"""All of a pipeline that lies behind the window: the database, the producer, and their threads."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from corrie.engine.state import State
from corrie.errors import CorrieError
from corrie.metrics import Meter
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.stream.background import Outbox, Retrier
from corrie.stream.databases.opening import open_database
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.ingest.window import Window
from corrie.stream.model.plan import Plan
from corrie.stream.reporting import logger
from corrie.stream.saving.saver import Saved, Saver
from corrie.stream.settings import Settings

if TYPE_CHECKING:
    from corrie.stream.publishing.publisher import Candidate

_OPEN_SECONDS = 45
"""Enough to outlast a frozen writer, at PostgreSQL's default lease."""


class Service:
    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        database: str | os.PathLike[str],
        store: StoreLike | None,
        announcer: AnnouncerLike | None,
    ) -> None:
        self._settings, self._location = settings, database
        self.window = Window(plan.parts, settings.save_rows, settings.max_bytes)
        self.outbox: Outbox | None = None
        self._candidate: Candidate | None = None
        self._threads: list[threading.Thread] = []
        with ExitStack() as stack:
            stack.callback((connection := open_database(database)).close)
            self.check_database = connection.check_in_place
            self.meter = Meter("pipeline", connection.name)
            self.retrier = Retrier(self.meter)
            self.saver = Saver(plan, connection)
            opened = self._open()
            if store is not None and self.saver.specs:
                # Imported late, since it imports pyarrow.
                from corrie.stream.publishing.publisher import Candidate

                stack.callback((reading := open_database(database)).close)
                self._candidate = Candidate(self.saver, reading, store, announcer, settings)
                stack.callback(self._candidate.close)
                self.outbox = Outbox(settings.publish_seconds)
                self.outbox.put(opened)
            self._resources = stack.pop_all()

    @property
    def state(self) -> State | None:
        return None if self._candidate is None else self._candidate.state

    @property
    def version(self) -> int | None:
        return None if self._candidate is None else self._candidate.version

    def start(self, on_timer: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        def guarded(loop: Callable[[], None]) -> None:
            try:
                loop()
            except Exception as error:
                if self.retrier.stopping.is_set():
                    return
                logger.debug("the pipeline has stopped", exc_info=error)
                on_error(error)
                self._end_waiting()
                self.window.fail_receipts(CorrieError(f"the pipeline has stopped: {error}"))

        loops = {"save": partial(self._save_loop, on_timer), "publish": self._publish_loop}
        for name, loop in loops.items():
            thread = threading.Thread(None, guarded, f"corrie-{name}", [loop], daemon=True)
            self._threads.append(thread)
            thread.start()

    def acquire(self, sources: Sequence[str]) -> dict[str, tuple[int, str | None]]:
        """On a connection of its own, since it comes from a source's thread."""
        with closing(open_database(self._location)) as database, database.transaction() as it:
            return {source: it.raise_epoch(source) for source in sources}

    def close(self) -> None:
        self._end_waiting()
        for thread in self._threads:
            thread.join()
        self.window.fail_receipts(CorrieError("the pipeline was closed before it could save"))
        self._resources.close()

    def _end_waiting(self) -> None:
        self.retrier.stopping.set()
        self.window.close()
        if self.outbox is not None:
            self.outbox.close()

    def _open(self) -> Saved:
        deadline = time.monotonic() + _OPEN_SECONDS
        while True:
            try:
                return self.saver.open()
            except Unavailable as error:
                if "is locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _save_loop(self, on_timer: Callable[[], None]) -> None:
        deadline = time.monotonic() + self._settings.save_seconds
        while not self.retrier.stopping.is_set():
            self.window.wait_for_switch(deadline)
            if time.monotonic() >= deadline:
                deadline = time.monotonic() + self._settings.save_seconds
                on_timer()
            if (side := self.window.take()) is not None:
                saved = self.retrier.run("save", partial(self.saver.save, side))
                self.meter.succeeded()
                if self.outbox is not None:
                    self.outbox.put(saved)
                self.window.release()

    def _publish_loop(self) -> None:
        outbox, candidate = self.outbox, self._candidate
        while outbox and candidate and (saves := outbox.take()) is not None:
            if saves or candidate.has_work():
                number = self.retrier.run("publish", partial(candidate.publish, saves))
                outbox.mark_published(number)
