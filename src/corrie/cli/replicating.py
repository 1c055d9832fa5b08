"""What `corrie replicate` does, and prints, in each of its modes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import click

from corrie.cli.output import emit, info_logging, printable, say
from corrie.cli.progress import Bar
from corrie.cli.repeating import until_stopped
from corrie.extras import needing
from corrie.replication import Replicator, Table
from corrie.sources.live.listener import Listener

_SHOWN_MISMATCHES = 20
"""For each type."""


@contextmanager
def opened(
    database: str, store: str, tables: Sequence[Table], settings: Mapping[str, Any]
) -> Iterator[Replicator]:
    """With a progress bar for as long as a table is being copied."""
    with Bar() as bar:

        def show(name: str, rows: int, total: int | None) -> None:
            if rows == total:
                bar.hide()
            else:
                bar.show(f"copying {name}: {rows:,} rows", total and rows / total)

        with closing(Replicator(database, store, tables, progress=show, **settings)) as replicator:
            yield replicator


def run(replicator: Replicator, metrics: str | None) -> None:
    with until_stopped(), info_logging("corrie.replication"), ExitStack() as stack:
        if metrics is not None:
            stack.enter_context(_serving_metrics(replicator, metrics))
        replicator.run()
    say("stopped. If that is for good, use --drop, or the server goes on keeping its log")


def check(replicator: Replicator) -> None:
    problems = replicator.check()
    for problem in problems:
        emit(f"{'error' if problem.is_fatal else 'warning'}: {printable(problem.message)}")
        emit(f"    {printable(problem.remedy)}")
    if count := sum(it.is_fatal for it in problems):
        raise click.ClickException(f"{count} problem(s) stand in the way of replication")
    say("ready to replicate")


def verify(replicator: Replicator) -> None:
    counts: Counter[str] = Counter()
    for name, key, kind, fields in replicator.verify():
        counts[name] += 1
        if counts[name] <= _SHOWN_MISMATCHES:
            row = name if key is None else f"{name} {key!r}"
            emit(printable(f"{row}: {kind} {', '.join(fields)}".rstrip()))
    if counts:
        summary = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
        raise click.ClickException(f"the dataset differs from the database: {summary}")
    say("the dataset equals the database")


def drop(replicator: Replicator) -> None:
    dropped = replicator.drop()
    if dropped:
        say(f"dropped {' and '.join(dropped)}")
    else:
        say("there was nothing to drop for this store; --check lists any slots that are left over")


@contextmanager
def _serving_metrics(replicator: Replicator, listen: str) -> Iterator[None]:
    with needing("prometheus", "--metrics"):
        from prometheus_client import CollectorRegistry, start_http_server

        from corrie.prometheus import Collector
    address, registry = Listener("metrics", listen, key="--metrics"), CollectorRegistry()
    registry.register(Collector(replicator=replicator))
    server, _ = start_http_server(address.port, address.host, registry)
    with server:
        try:
            yield
        finally:
            server.shutdown()
