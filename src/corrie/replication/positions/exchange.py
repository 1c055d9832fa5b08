"""The statements that take a position, apart from the driver that runs them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeAlias

from corrie.errors import UsageError

Exchange: TypeAlias = Generator[str, Any, str]
"""It yields statements, and gets the one value or the error of each. Whoever runs it commits."""


class InTransaction(UsageError):
    def __str__(self) -> str:
        return (
            "the connection is in a transaction, whose writes no position covers yet; commit first"
        )


def run(exchange: Exchange, execute: Callable[[str], Any]) -> str:
    step = _answer(exchange, None)
    while isinstance(step, str):
        try:
            outcome = execute(step)
        except Exception as error:
            outcome = error
        step = _answer(exchange, outcome)
    return str(step.value)


async def run_async(exchange: Exchange, execute: Callable[[str], Awaitable[Any]]) -> str:
    step = _answer(exchange, None)
    while isinstance(step, str):
        try:
            outcome = await execute(step)
        except Exception as error:
            outcome = error
        step = _answer(exchange, outcome)
    return str(step.value)


def _answer(exchange: Exchange, outcome: Any) -> str | StopIteration:
    try:
        return exchange.throw(outcome) if isinstance(outcome, Exception) else exchange.send(outcome)
    except StopIteration as end:
        return end
