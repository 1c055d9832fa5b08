"""Connects the modes of `corrie replicate` to the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from corrie.cli.output import emit, info_logging, say
from corrie.cli.progress import Bar
from corrie.cli.repeating import until_stopped
from corrie.replication import Replicator, Table, command

_OUTPUT = command.Output(emit, say)

check = partial(command.check, output=_OUTPUT)
verify = partial(command.verify, output=_OUTPUT)
drop = partial(command.drop, output=_OUTPUT)


@contextmanager
def opened(
    database: str, store: str, tables: Sequence[Table], settings: Mapping[str, Any]
) -> Iterator[Replicator]:
    """With a progress bar for as long as a table is being copied."""
    with Bar() as bar:
        show = command.progress(bar.show, bar.hide)
        with closing(Replicator(database, store, tables, progress=show, **settings)) as replicator:
            yield replicator


def run(replicator: Replicator, metrics: str | None) -> None:
    with until_stopped(), info_logging("corrie.replication"):
        command.run(replicator, metrics, _OUTPUT)
