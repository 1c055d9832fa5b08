"""The start and end of a request: a cookie carries the position of a browser's last write.

The cookie is signed and expires, so only a position that the database really gave is waited for.
If a response must leave before its position can be taken, the cookie says only that one is owed,
and the browser's next request takes it.
"""

from __future__ import annotations

import hmac
import logging
from collections.abc import Sequence
from typing import NoReturn

from corrie.orm.blocking import result_of
from corrie.orm.replica import Replica, Scope, Writes
from corrie.runtime import env
from corrie.store.format.position import Position

log = logging.getLogger("corrie.orm")

COOKIE = "corrie_position"
COOKIE_SECONDS = 300
UNAVAILABLE_TEXT = "The data for this page is not available yet. Please try again.\n"

_OWED = "owed"
_NO_POSITION = "the position of this browser's last write cannot be taken"


class _FailedRead:
    """A test that may not use the database can still request a page that reads no record."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __getitem__(self, type_name: str) -> NoReturn:
        raise self._error


class Requests:
    def __init__(self, replica: Replica, secrets: Sequence[str | bytes]) -> None:
        """The first secret signs. The others are older ones, which are still accepted."""
        self._replica = replica
        encoded = (it.encode() if isinstance(it, str) else it for it in secrets)
        self._keys = [hmac.digest(it, COOKIE.encode(), "sha256") for it in encoded]

    def begin(self, cookie: str | None) -> Scope:
        return result_of(self._begin(cookie, is_async=False))

    async def begin_async(self, cookie: str | None) -> Scope:
        return await self._begin(cookie, is_async=True)

    def new_cookie(self, scope: Scope) -> str | None:
        """None unless the request wrote."""
        return result_of(self._new_cookie(scope.writes, is_async=False))

    async def new_cookie_async(self, scope: Scope) -> str | None:
        return await self._new_cookie(scope.writes, is_async=True)

    def owing_cookie(self) -> str:
        """For a response that starts while its request may still commit."""
        return self._sealed(_OWED)

    async def _begin(self, cookie: str | None, *, is_async: bool) -> Scope:
        replica = self._replica
        if replica.is_direct:
            try:
                state = await replica.direct_state_async() if is_async else replica.direct_state()
            except Exception as error:
                state = _FailedRead(error)
            return Scope(state)
        text, taken = self._opened(cookie), None
        if text == _OWED:
            text = taken = await self._try_position(is_async)
            if taken is None:
                return Scope(replica.following.when_behind(_NO_POSITION))
        position = Position.parse(text) if text else None
        state = await replica.following.for_request(position, is_async=is_async)
        return Scope(state, Writes(position=taken))

    async def _new_cookie(self, writes: Writes, *, is_async: bool) -> str | None:
        if self._replica.is_direct:
            return None
        text = writes.position
        if writes.uncommitted:
            text = _OWED
        elif writes.is_after_position:
            text = await self._try_position(is_async) or _OWED
        return None if text is None else self._sealed(text)

    async def _try_position(self, is_async: bool) -> str | None:
        try:
            return await self._replica.position_async() if is_async else self._replica.position()
        except Exception as error:  # The write is committed, so its request must not fail.
            log.warning("a position could not be taken: %s", error)
            return None

    def _sealed(self, text: str) -> str:
        body = f"{text}.{int(env.time()) + COOKIE_SECONDS}"
        return f"{body}.{_signature(self._keys[0], body)}"

    def _opened(self, cookie: str | None) -> str | None:
        if not cookie or not cookie.isascii():
            return None
        body, _, signature = cookie.rpartition(".")
        if not any(hmac.compare_digest(signature, _signature(it, body)) for it in self._keys):
            return None
        text, _, expiry = body.rpartition(".")
        return text if env.time() < int(expiry) else None


def _signature(key: bytes, body: str) -> str:
    return hmac.digest(key, body.encode(), "sha256")[:16].hex()
