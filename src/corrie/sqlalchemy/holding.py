"""Holds a response back while its request has yet to commit.

FastAPI ends a dependency with `yield`, and so often commits, only after it has sent the response.
So `send` returns at once, and keeps whatever would let the browser go on: all of a plain response,
or the end of a stream. The application then runs on, and `release` follows when it has returned.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any, TypeAlias

Message: TypeAlias = MutableMapping[str, Any]
Send: TypeAlias = Callable[[Message], Awaitable[None]]


class HeldResponse:
    def __init__(self, send: Send, seconds: float) -> None:
        """No message is held for longer than `seconds`."""
        self._send, self._seconds = send, seconds
        self._held: list[Message] = []
        self._is_released = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None
        self._bytes_to_come = math.inf

    async def send(self, message: Message) -> None:
        if not self._is_to_hold(message):
            await self.release()
            await self._send(message)
            return
        if self._sender is not None and self._sender.done():
            await self.release()
        self._held.append(message)
        if self._sender is None:
            self._is_released.clear()
            self._sender = asyncio.create_task(self._send_held())

    async def release(self) -> None:
        sender, self._sender = self._sender, None
        if sender is not None:
            self._is_released.set()
            await sender

    def _is_to_hold(self, message: Message) -> bool:
        if message["type"] == "http.response.start":
            for name, value in message.get("headers", ()):
                if name.lower() == b"content-length" and value.isdigit():
                    self._bytes_to_come = int(value)
            return True
        if message["type"] != "http.response.body":
            return False  # It may name a file that a background task then deletes.
        # A browser that knows the length does not wait for a last, empty message.
        self._bytes_to_come -= len(message.get("body", b""))
        return not message.get("more_body") or self._bytes_to_come <= 0

    async def _send_held(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_released.wait(), self._seconds)
        while self._held:
            await self._send(self._held.pop(0))
