"""Running the validators. All of them run, so that one failure names every broken rule."""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias

from corrie.errors import DataError

if TYPE_CHECKING:
    from corrie.engine.state import State

Validator: TypeAlias = Callable[["State | None", "State"], str | Iterable[str] | bool | None]
"""Takes the prior state and the new one. It objects with messages, with `False`, or by raising."""


class ValidationError(DataError):
    """Validators refused a version. Nothing was written to the store."""

    failures: tuple[str, ...] = ()


def broken_rules(validators: Iterable[Validator], old: State | None, new: State) -> tuple[str, ...]:
    return tuple(message for validator in validators for message in _run(validator, old, new))


def refusal(failures: tuple[str, ...]) -> ValidationError:
    error = ValidationError(f"nothing was published: {'; '.join(failures)}")
    error.failures = failures
    return error


def _run(validator: Validator, old: State | None, new: State) -> list[str]:
    name = getattr(validator, "__name__", None) or repr(validator)
    try:
        verdict = validator(old, new)
        if verdict is None:
            return []
        if isinstance(verdict, Awaitable | AsyncIterable):
            return [f"{name} is never awaited; make it a plain function"]
        if isinstance(verdict, str):
            return [verdict or f"{name} refused it"]
        if isinstance(verdict, Iterable):
            return [str(message) for message in verdict]
        return [] if verdict else [f"{name} refused it"]
    except Exception as error:
        return [f"{name} raised {type(error).__name__}: {error}"]
