"""`Client`, the public interface of one `Sender` in each process."""

from __future__ import annotations

import atexit
import os
import sys
import weakref
from collections.abc import Iterable
from typing import Literal, Self

from corrie.errors import UsageError, WaitTimeout
from corrie.runtime import env
from corrie.runtime.durations import Duration, seconds_in
from corrie.schema.arrow.rows import is_arrow
from corrie.stream.reporting import logger
from corrie.stream.sending.event_json import json_line
from corrie.stream.sending.sender import ClientMetrics, Sender, SenderSettings
from corrie.stream.settings import checked_count, checked_timeout, drops_when_full, error_context

_EXIT_SECONDS = 5


class Client:
    """Sends events to a collector's HTTP source, in the background.

    Any thread may add, and so may a forked child. docs/http.md describes each setting.
    """

    def __init__(
        self,
        url: str,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        fields: Iterable[str] | None = None,
        send_every: Duration = 0.5,
        timeout: Duration = 30.0,
        max_bytes: int = 32 << 20,
        on_full: Literal["drop", "wait"] = "drop",
    ) -> None:
        # This import is late so that a program without a client does not load urllib3.
        from corrie.stream.sending.posting import Endpoint

        self._settings = SenderSettings(
            Endpoint(url, token, ca_file, _setting_seconds("timeout", timeout, 0.001)),
            _setting_seconds("send_every", send_every, 0),
            checked_count("max_bytes", max_bytes),
            drops_when_full(on_full),
        )
        self._fields = None if fields is None else _names(fields)
        self._senders: dict[int, Sender] = {}
        self._is_closed = False

    def add(self, event: object, /) -> None:
        """Takes one event, a dict or an object. Later changes to it are not sent."""
        if self._is_closed:
            raise UsageError("the client is closed; open a new one")
        if type(event) is not dict and is_arrow(event):
            raise _no_arrow(event)
        try:
            line = json_line(event, self._fields)
        except Exception as error:
            self._sender().drop(1, "encode", f"one cannot be written as JSON: {error!r:.200}")
        else:
            self._sender().put(line)

    def add_all(self, events: Iterable[object]) -> None:
        if is_arrow(events):
            raise _no_arrow(events)
        if isinstance(events, dict | str | bytes) or not isinstance(events, Iterable):
            raise UsageError(
                f"add_all takes an iterable of events, not a {type(events).__name__}; "
                "pass one event to add"
            )
        for event in events:
            self.add(event)

    def flush(self, timeout: Duration | None = None) -> None:
        """Returns once all that this process has added is durable, or was dropped."""
        if (problem := self._sender().flush(checked_timeout(timeout))) is not None:
            raise WaitTimeout(problem)

    def metrics(self) -> ClientMetrics:
        return self._sender().metrics()

    def close(self, timeout: Duration | None = 30.0) -> None:
        """Flushes, and stops. What is not acknowledged within `timeout` is dropped."""
        seconds = checked_timeout(timeout)
        self._is_closed = True
        if not (sender := self._sender()).is_closed:
            # If a signal ends the wait, the events stay for the next call, or for the exit.
            problem = sender.flush(seconds)
            sender.close()
            if problem is not None:
                raise WaitTimeout(problem)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._settings.endpoint.url!r})"

    def _sender(self) -> Sender:
        """Finds the sender by process id, because servers such as uWSGI skip fork hooks."""
        if (sender := self._senders.get(pid := os.getpid())) is None:
            _flush_at_exit(sender := Sender(self._settings), pid)
            sender = self._senders.setdefault(pid, sender)
        return sender


def can_wait(client: Client) -> bool:
    """Whether its `add` blocks while the buffer is full."""
    return not client._settings.drops


def _setting_seconds(setting: str, given: Duration, least: float) -> float:
    with error_context(setting):
        if (seconds := seconds_in(given)) is None or seconds < least:
            raise UsageError(
                f'expected seconds, from {least} up, or a span such as "5s", not {given!r:.60}'
            )
        return seconds


def _names(fields: Iterable[str]) -> tuple[str, ...]:
    names = tuple(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"fields: expected a list of names, not {fields!r:.60}")
    return names


def _no_arrow(given: object) -> UsageError:
    return UsageError(
        f"a client takes dicts and objects, not a {type(given).__name__}; pass its rows, or post "
        "it to the collector as Arrow"
    )


_senders: dict[int, weakref.WeakSet[Sender]] = {}
"""The senders of each process. One that has events to send is kept alive by its loop."""


def _flush_at_exit(sender: Sender, pid: int) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if pid not in _senders and multiprocessing and multiprocessing.parent_process():
        # The children of multiprocessing end with os._exit, which skips atexit functions.
        sys.modules["multiprocessing.util"].Finalize(None, _flush_all, exitpriority=0)
    _senders.setdefault(pid, weakref.WeakSet()).add(sender)


@atexit.register
def _flush_all() -> None:
    deadline = env.monotonic() + _EXIT_SECONDS
    senders = list(_senders.pop(os.getpid(), ()))
    for sender in senders:
        sender.flush(0)
    for sender in senders:
        if (problem := sender.flush(deadline - env.monotonic())) is not None:
            logger.error("at exit, %s", problem)
