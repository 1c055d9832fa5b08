"""The program in which Apache's RocketMQ client runs. It imports nothing of corrie's.

The client cannot share a process with an application. Importing it closes every logging handler and
makes a log folder in the user's home, its threads outlive `shutdown`, and its gRPC channels break
in a forked child. It also only logs its failures, and stays deaf for minutes after the proxy has
restarted. So this program ends at the first failure, and is started anew.

Its standard input is a socket. It is sent the settings, and then any bodies to publish. It sends
`None` when it is ready or has published, `bytes` for a message, and a `str` for what ended it.
"""

from __future__ import annotations

import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

_FIRST_RECEIVE_SECONDS = 3
"""The client asks for its first messages a second after it has started."""


class _Parent(logging.Handler):
    """As a handler, it takes any warning of the client's for a failure."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._connection, self._sending = Connection(0), threading.Lock()
        self.receive = self._connection.recv

    def send(self, reply: bytes | str | None) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(reply)

    def fail(self, cause: str) -> NoReturn:
        self.send(cause)
        os._exit(1)

    def emit(self, record: logging.LogRecord) -> None:
        self.fail(record.getMessage())


def _run(parent: _Parent, settings: Mapping[str, Any]) -> None:
    rocketmq = _imported(parent)
    configuration = rocketmq.ClientConfiguration(
        settings["endpoint"],
        rocketmq.Credentials(settings["user"], settings["password"]),
        settings["namespace"],
        settings["timeout_seconds"],
    )
    serve = _listen if "group" in settings else _publish
    serve(rocketmq, configuration, parent, settings)


def _imported(parent: _Parent) -> Any:
    with tempfile.TemporaryDirectory() as os.environ["HOME"]:
        import rocketmq
        from rocketmq.v5.log import logger
        from rocketmq.v5.util import Misc
    logger.handlers = [parent]
    # It would aim a socket at 8.8.8.8, only to have a name for this host.
    Misc.get_local_ip = staticmethod(socket.gethostname)
    # It would send metrics wherever the server says, and a consumer fails if that is nowhere.
    rocketmq.Producer.reset_metric = rocketmq.PushConsumer.reset_metric = lambda *_: None
    return rocketmq


def _publish(
    rocketmq: Any, configuration: Any, parent: _Parent, settings: Mapping[str, Any]
) -> None:
    producer = rocketmq.Producer(configuration, [settings["topic"]], tls_enable=settings["tls"])
    producer.startup()
    parent.send(None)
    while True:
        message = rocketmq.Message()
        message.topic, message.tag = settings["topic"], settings["tag"]
        message.body = parent.receive()
        producer.send(message)
        parent.send(None)


def _listen(
    rocketmq: Any, configuration: Any, parent: _Parent, settings: Mapping[str, Any]
) -> None:
    class Listener(rocketmq.MessageListener):  # type: ignore[misc]
        def consume(self, message: Any) -> Any:
            parent.send(message.body)
            return rocketmq.ConsumeResult.SUCCESS

    subscription = {settings["topic"]: rocketmq.FilterExpression(settings["tag"])}
    rocketmq.PushConsumer(
        configuration,
        settings["group"],
        Listener(),
        subscription,
        consumption_thread_count=1,
        tls_enable=settings["tls"],
    ).startup()
    parent.send(None)
    # A new group begins at its first receive, so it may have missed something in between.
    time.sleep(_FIRST_RECEIVE_SECONDS)
    parent.send(b"")
    parent.receive()


def _end_with(parent_pid: int) -> None:
    """The socket does not tell, since children that the parent forked may hold it open."""
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(0)


def _main() -> None:
    parent = _Parent()
    try:
        settings = parent.receive()
        threading.Thread(target=_end_with, args=[settings["pid"]], daemon=True).start()
        _run(parent, settings)
    except Exception as error:
        parent.fail(str(error) or type(error).__name__)


if __name__ == "__main__":
    _main()
