"""The CORRIE_ settings."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections

from corrie.engine.base.suggestions import nearest
from corrie.errors import UsageError
from corrie.orm.database_url import mysql_url, postgres_url
from corrie.orm.settings import DEFAULTS, Settings, checked_settings

PREFIX = "CORRIE_"
NAMES = [PREFIX + it.upper() for it in (*DEFAULTS, "models", "database", "replicated")]

_LIBPQ_NAMES = {
    "NAME": "dbname",
    "USER": "user",
    "PASSWORD": "password",
    "HOST": "host",
    "PORT": "port",
}


def shared_settings() -> Settings:
    def spelt(name: str) -> str:
        return PREFIX + name.upper()

    given = {name: getattr(settings, spelt(name), default) for name, default in DEFAULTS.items()}
    return checked_settings(given, spelt)


def alias() -> str:
    name = getattr(settings, "CORRIE_DATABASE", DEFAULT_DB_ALIAS)
    if not isinstance(name, str) or name not in settings.DATABASES:
        hint = nearest(str(name), settings.DATABASES)
        raise UsageError(f"CORRIE_DATABASE is not an alias in DATABASES{hint}")
    return name


def is_under_test() -> bool:
    """Every test runner calls `setup_test_environment`, and only that leaves this mark."""
    tests = sys.modules.get("django.test.utils")
    return tests is not None and hasattr(getattr(tests, "_TestState", None), "saved_data")


def replicated() -> bool | None:
    chosen = getattr(settings, "CORRIE_REPLICATED", None)
    if not isinstance(chosen, bool | None):
        raise UsageError(f"CORRIE_REPLICATED is True, False or None, not {chosen!r:.60}")
    return chosen


def listed_models() -> Iterator[tuple[type, Any]]:
    """Each with its options."""
    listed = getattr(settings, "CORRIE_MODELS", None)
    if not listed or not isinstance(listed, list | tuple | Mapping):
        raise UsageError('CORRIE_MODELS must list the models to replicate, as in ["shop.Product"]')
    for label in listed:
        try:
            model = apps.get_model(str(label))
        except (LookupError, ValueError):
            hint = nearest(str(label), (it._meta.label for it in apps.get_models()))
            raise UsageError(f"CORRIE_MODELS names {label!r}, which is no model{hint}") from None
        yield model, listed[label] if isinstance(listed, Mapping) else {}


def url_of_database() -> str:
    connection = connections[alias()]
    if connection.vendor == "mysql":
        return mysql_url(connection.get_connection_params())
    if connection.vendor != "postgresql":
        raise UsageError(
            f"the database {connection.alias!r} is {connection.display_name}, and only PostgreSQL, "
            "MySQL and MariaDB can be replicated; for development, set CORRIE_REPLICATED = False"
        )
    given = connection.settings_dict
    parameters = dict(given["OPTIONS"])
    if role := parameters.get("assume_role"):
        parameters["options"] = f"{parameters.get('options', '')} -c role={role}".strip()
    return postgres_url(
        parameters | {it: given[name] for name, it in _LIBPQ_NAMES.items() if given[name]}
    )
