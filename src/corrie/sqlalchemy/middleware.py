"""ASGI middleware that gives each request one version, with what its browser wrote before."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from corrie.errors import UsageError
from corrie.orm.replica import Scope
from corrie.orm.requests import COOKIE, COOKIE_SECONDS, UNAVAILABLE_TEXT, Requests
from corrie.orm.rows import Unavailable
from corrie.sqlalchemy.holding import HeldResponse, Message, Send
from corrie.sqlalchemy.replica import Replica
from corrie.sqlalchemy.writes import watching_sessions

log = logging.getLogger("corrie.orm")

Receive: TypeAlias = Callable[[], Awaitable[Message]]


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
        self._has_warned = False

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
        options = self._cookie_options + "; Secure" * (request.get("scheme") == "https")
        with self._replica.within(scope), watching_sessions() as has_unflushed:
            response = _Response(send, scope, self._replica, self._requests, options, has_unflushed)
            try:
                await self._app(request, receive, response.send)
            except Unavailable as error:
                if response.has_started:
                    raise
                log.warning("%r is answered with 503: %s", request["path"], error)
                await _refuse(response.send)
            finally:
                scope.state = None
                await response.finish()
        if response.has_missed_a_commit and not self._has_warned and not self._replica.is_direct:
            self._has_warned = True
            log.warning(
                "%r committed after its response was sent, so the browser's next request may not "
                "see that; commit before responding if it must. This is logged only once",
                request["path"],
            )


class _Response:
    """Adds the cookie, and is held back if it starts while its request has yet to commit."""

    def __init__(
        self,
        send: Send,
        scope: Scope,
        replica: Replica,
        requests: Requests,
        cookie_options: str,
        has_unflushed: Callable[[], bool],
    ) -> None:
        self._send, self._scope, self._replica, self._requests = send, scope, replica, requests
        self._cookie_options, self._has_unflushed = cookie_options, has_unflushed
        self.has_started = False
        self._held: HeldResponse | None = None
        self._may_still_commit = False
        self._covered_commits = 0

    @property
    def has_missed_a_commit(self) -> bool:
        return self.has_started and self._scope.writes.commits > self._covered_commits

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.has_started = True
            is_unsettled = self._scope.writes.uncommitted or self._has_unflushed()
            if is_unsettled and not self._replica.is_direct:
                self._may_still_commit = True
                self._held = HeldResponse(self._pass_on, self._replica.settings.wait_seconds)
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            self._scope.state = None  # Background tasks read the newest version.
        await (self._pass_on if self._held is None else self._held.send)(message)

    async def finish(self) -> None:
        """Called once the application has returned or raised."""
        self._may_still_commit = False
        if self._held is not None:
            await self._held.release()

    async def _pass_on(self, message: Message) -> None:
        is_start = message["type"] == "http.response.start"
        if is_start or self._held is not None:  # A position that is owed is taken after the end.
            self._covered_commits = self._scope.writes.commits
        if is_start and (cookie := await self._cookie()) is not None:
            header = b"set-cookie", f"{COOKIE}={cookie}; {self._cookie_options}".encode()
            message = {**message, "headers": [*message.get("headers", ()), header]}
        await self._send(message)

    async def _cookie(self) -> str | None:
        if self._may_still_commit:
            return self._requests.owing_cookie()
        return await self._requests.new_cookie_async(self._scope)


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
