"""ASGI middleware that gives each request one version, with what its browser wrote before."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from typing import Any, TypeAlias

from corrie.errors import UsageError
from corrie.orm.requests import COOKIE, COOKIE_SECONDS, UNAVAILABLE_TEXT, Requests
from corrie.orm.rows import Unavailable
from corrie.sqlalchemy.replica import Replica

log = logging.getLogger("corrie.orm")

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]


class Middleware:
    def __init__(
        self,
        app: Callable[[Message, Receive, Send], Awaitable[None]],
        *,
        replica: Replica,
        secret: str | bytes | Sequence[str | bytes],
        cookie_domain: str | None = None,
    ) -> None:
        """`secret` signs the cookie. In a list, those after the first are only accepted."""
        if not isinstance(replica, Replica):
            raise UsageError(f"replica= takes a corrie.sqlalchemy.Replica, not {replica!r:.60}")
        secrets = list(secret) if isinstance(secret, list | tuple) else [secret]
        if not secrets or not all(isinstance(it, str | bytes) and it for it in secrets):
            raise UsageError("secret= takes text that is not empty, and the same in every worker")
        self._app, self._replica = app, replica
        self._requests = Requests(replica, secrets)  # type: ignore[arg-type]
        self._cookie_options = f"Max-Age={COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
        if cookie_domain is not None:
            self._cookie_options += f"; Domain={cookie_domain}"

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._app(scope, receive, self._loading_at_start(send))
        else:
            await self._app(scope, receive, send)

    def _loading_at_start(self, send: Send) -> Send:
        """After the application's own start-up, which may start the replicator."""

        async def load_and_send(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete" and not self._replica.is_direct:
                await self._replica.following.consumer_async()
            await send(message)

        return load_and_send

    async def _serve(self, request: Message, receive: Receive, send: Send) -> None:
        scope = await self._requests.begin_async(_cookie_in(request))
        has_responded = False

        async def send_with_cookie(message: Message) -> None:
            nonlocal has_responded
            if message["type"] == "http.response.start":
                has_responded = True
                if (cookie := await self._requests.new_cookie_async(scope)) is not None:
                    secure = "; Secure" * (request.get("scheme") == "https")
                    value = f"{COOKIE}={cookie}; {self._cookie_options}{secure}".encode()
                    message = {
                        **message,
                        "headers": [*message.get("headers", ()), (b"set-cookie", value)],
                    }
            elif message["type"] == "http.response.body" and not message.get("more_body"):
                scope.state = None  # Background tasks read the newest version.
            await send(message)

        with self._replica.within(scope):
            try:
                await self._app(request, receive, send_with_cookie)
            except Unavailable as error:
                if has_responded:
                    raise
                log.warning("%r is answered with 503: %s", request["path"], error)
                await _refuse(send_with_cookie)
            finally:
                scope.state = None


async def _refuse(send: Send) -> None:
    headers = [(b"content-type", b"text/plain"), (b"retry-after", b"1")]
    await send({"type": "http.response.start", "status": 503, "headers": headers})
    await send({"type": "http.response.body", "body": UNAVAILABLE_TEXT.encode()})


def _cookie_in(request: Message) -> str | None:
    for header, value in request["headers"]:
        if header == b"cookie":
            for pair in value.decode("latin-1").split(";"):
                name, _, text = pair.strip().partition("=")
                if name == COOKIE:
                    return str(text)
    return None
