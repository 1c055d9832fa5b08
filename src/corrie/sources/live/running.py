"""The `[[sources]]` of a config: which class each names, and running them side by side.

A source's keyword arguments are the keys of its table. It checks them, and opens nothing before
`run`.
"""

from __future__ import annotations

import importlib
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any, Protocol

from corrie.errors import UsageError
from corrie.extras import needing
from corrie.stream.config import check_keys
from corrie.stream.pipeline import Pipeline
from corrie.stream.settings import error_context, suggestion
from corrie.stream.source_port import SourcePort

KEYS = ("sources", "monitor", "prometheus")

_CLASSES = {
    "http": "HttpSource",
    "kafka": "KafkaSource",
    "otlp": "OtlpSource",
    "skywalking": "SkyWalkingSource",
}
"""The class of each source type. The type is also the name of its module and of its extra."""
_SERVING_METRICS = ("http", "otlp")
_TICK_SECONDS = 0.25


class Source(Protocol):
    def run(self, pipeline: SourcePort, stop: threading.Event) -> None:
        """Returns soon after `stop` is set, and not before."""


def sources_of(config: Mapping[str, Any], top: Sequence[str]) -> list[Source]:
    """Creates the sources. `top` is the keys that belong above every heading."""
    tables, sources = config.get("sources", []), []
    with error_context("sources"):
        if not isinstance(tables, list) or not all(isinstance(it, dict) for it in tables):
            raise UsageError("start each one with the heading [[sources]], in double brackets")
    for number, table in enumerate(tables, 1):
        with error_context(f"sources[{number}]"):
            settings = dict(table)
            with error_context("type"):
                if (kind := settings.pop("type", None)) is None:
                    raise UsageError(f"this setting is missing; choose from {', '.join(_CLASSES)}")
                if str(kind) not in _CLASSES:
                    raise UsageError(f"there is no such source; {suggestion(str(kind), _CLASSES)}")
            sources.append(_create(kind, _CLASSES[kind], kind, settings, top))
    if "monitor" in config:
        with error_context("monitor"):
            if not isinstance(config["monitor"], dict) or not sources:
                raise UsageError("this is a heading, [monitor], for a config that has [[sources]]")
            sources.append(_create("monitor", "Monitor", "http", config["monitor"], top))
    return sources


def expose_rollups(config: Mapping[str, Any], pipeline: Pipeline, port: SourcePort) -> None:
    """Adds the rollups that `[prometheus]` names to /metrics."""
    if (settings := config.get("prometheus")) is None:
        return
    with error_context("prometheus"):
        if not isinstance(settings, dict):
            raise UsageError('this is a heading, [prometheus], with rollups = ["Name"] under it')
        has_listener = any(it["type"] in _SERVING_METRICS for it in config["sources"])
        if not has_listener and "monitor" not in config:
            raise UsageError("no source serves /metrics; add the heading [monitor]")
        from corrie.prometheus import RollupCollector

        check_keys(settings, dict(list(inspect.signature(RollupCollector).parameters.items())[1:]))
        port.collectors.append(RollupCollector(pipeline, **settings))


def run_all(
    sources: Sequence[Source],
    pipeline: SourcePort,
    stop: threading.Event,
    on_tick: Callable[[], None],
) -> None:
    """Runs the sources until `stop` is set, or until the pipeline or any source fails."""
    with ThreadPoolExecutor(len(sources), "corrie-source") as threads:
        runs = [threads.submit(source.run, pipeline, stop) for source in sources]
        try:
            while not stop.is_set() and not wait(runs, _TICK_SECONDS, FIRST_COMPLETED).done:
                pipeline.wait_for_room(0)  # Raises if the pipeline has stopped.
                on_tick()
        finally:
            stop.set()
    for run in runs:
        run.result()


def _create(
    module: str, name: str, extra: str, settings: dict[str, Any], top: Sequence[str]
) -> Source:
    with needing(extra, "it"):
        kind = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    check_keys(settings, inspect.signature(kind).parameters, top)
    source: Source = kind(**settings)
    return source
