"""What `corrie replicate` and `manage.py corrie_replicate` do, and print, in each mode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from corrie.errors import CorrieError
from corrie.extras import needing
from corrie.replication.replicator import Replicator
from corrie.replication.source import Progress
from corrie.runtime.printing import printable
from corrie.sources.live.listener import Listener

_SHOWN_MISMATCHES = 20
"""For each type."""


class Output(NamedTuple):
    """Each function takes a line."""

    stdout: Callable[[str], object]
    stderr: Callable[[str], object]

    def emit(self, line: str) -> None:
        self.stdout(printable(line))


def progress(show: Callable[[str, float | None], object], hide: Callable[[], object]) -> Progress:
    """`show` takes what is being done, and the share of it that is done if that is known."""

    def report(name: str, rows: int, total: int | None) -> None:
        if rows == total:
            hide()
        else:
            show(f"copying {name}: {rows:,} rows", total and rows / total)

    return report


def run(replicator: Replicator, metrics: str | None, output: Output) -> None:
    """Until Ctrl-C. `metrics` is the address to serve them at."""
    serving = nullcontext() if metrics is None else _serving_metrics(replicator, metrics)
    with suppress(KeyboardInterrupt), serving:
        replicator.run()
    advice = ". If that is for good, use --drop, or the server goes on keeping its log"
    output.stderr("stopped" if replicator.metrics().retained_bytes is None else f"stopped{advice}")


def check(replicator: Replicator, output: Output) -> None:
    problems = replicator.check()
    for problem in problems:
        output.emit(f"{'error' if problem.is_fatal else 'warning'}: {problem.message}")
        output.emit(f"    {problem.remedy}")
    if count := sum(it.is_fatal for it in problems):
        raise CorrieError(f"{count} problem(s) stand in the way of replication")
    output.stderr("ready to replicate")


def verify(replicator: Replicator, output: Output) -> None:
    counts: Counter[str] = Counter()
    for name, key, kind, fields in replicator.verify():
        counts[name] += 1
        if counts[name] <= _SHOWN_MISMATCHES:
            row = name if key is None else f"{name} {key!r}"
            output.emit(f"{row}: {kind} {', '.join(fields)}".rstrip())
    if counts:
        summary = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
        raise CorrieError(f"the dataset differs from the database: {summary}")
    output.stderr("the dataset equals the database")


def drop(replicator: Replicator, output: Output) -> None:
    dropped = replicator.drop()
    output.stderr(
        f"dropped {' and '.join(dropped)}"
        if dropped
        else "there was nothing to drop for this store; in PostgreSQL, --check lists any slots "
        "that are left over"
    )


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
