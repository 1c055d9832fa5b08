"""The app. It starts nothing, so `migrate` and other commands need no store."""

from __future__ import annotations

from django.apps import AppConfig
from django.core import checks

from corrie.django.checks import check_settings


class CorrieConfig(AppConfig):  # type: ignore[misc]
    name = "corrie.django"
    label = "corrie"

    def ready(self) -> None:
        checks.register(check_settings, "corrie")
