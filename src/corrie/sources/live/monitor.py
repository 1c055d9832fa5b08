"""`[monitor]`: /healthz and /metrics, for a collector whose sources serve no HTTP."""

from __future__ import annotations

import threading

from corrie.sources.live.listener import Listener, Token
from corrie.sources.live.web import serve
from corrie.stream.source_port import SourcePort


class Monitor:
    def __init__(
        self,
        listen: str | int = 8601,
        token: Token = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
    ) -> None:
        self._listener = Listener("monitor", listen, token, tls_cert, tls_key)

    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        serve(self._listener, pipeline, stop, {})
