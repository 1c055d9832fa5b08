"""System checks of the settings. They use no database; `corrie_replicate --check` does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core import checks
from django.db import router
from django.utils.module_loading import import_string

from corrie.django import conf
from corrie.django.middleware import Middleware
from corrie.django.replica import replica
from corrie.engine.base.suggestions import closest
from corrie.errors import UsageError


def check_settings(**_: Any) -> list[Any]:
    readings: list[tuple[str, Callable[[], object]]] = [
        ("corrie.E001", lambda: replica.readers),
        ("corrie.E002", lambda: (replica.settings, conf.alias(), conf.replicated())),
    ]
    errors = {}
    for name, read in readings:
        try:
            read()
        except UsageError as error:
            errors[str(error)] = checks.Error(str(error), id=name)
    return [*errors.values(), *_misspellings(), *(() if errors else _warnings())]


def _misspellings() -> Iterator[Any]:
    for name in dir(settings):
        if name.startswith(conf.PREFIX) and name not in conf.NAMES:
            meant = closest(name, conf.NAMES)
            hint = meant and f"Did you mean {meant}?"
            yield checks.Warning(f"corrie has no setting {name}", hint=hint, id="corrie.W001")


def _warnings() -> Iterator[Any]:
    if not any(map(_is_ours, settings.MIDDLEWARE)):
        yield checks.Warning(
            "without corrie's middleware, a page may be stale after a save, or mix two versions",
            hint='Put "corrie.django.Middleware" first in MIDDLEWARE.',
            id="corrie.W002",
        )
    if not replica.is_direct:
        try:
            conf.url_of_database()
        except UsageError as error:
            yield checks.Warning(str(error), id="corrie.W003")
    for model in replica.readers.selection.models:
        if (written := router.db_for_write(model.cls)) != conf.alias():
            yield checks.Warning(
                f"{model.label} is written to the database {written!r}, "
                f"but replicated from {conf.alias()!r}",
                hint="Set CORRIE_DATABASE.",
                id="corrie.W004",
            )


def _is_ours(path: str) -> bool:
    with suppress(ImportError, TypeError):
        return issubclass(import_string(path), Middleware)
    return False
