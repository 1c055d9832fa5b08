"""`corrie query`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click

from corrie.cli.arrow_import import import_arrow_alone
from corrie.cli.reading import load
from corrie.cli.results import emit_result, result_flags


@click.command("query")
@click.argument("source")
@click.argument("rollup")
@click.option("--start", metavar="TIME", help="The start of the range. Without a zone, it is UTC.")
@click.option("--end", metavar="TIME", help="The end of the range, which is left out.")
@click.option("--by", multiple=True, metavar="FIELD,FIELD", help="Group by these key fields.")
@click.option("--where", metavar="EXPRESSION", help="A condition on the key fields.")
@click.option("--every", metavar="DURATION", help="Give a row for each step of this width.")
@click.option("--measures", multiple=True, metavar="NAME,NAME", help="Give only these measures.")
@click.option("--store", "is_store", is_flag=True, help="A database's URL names a store.")
@result_flags
def command(
    source: str,
    rollup: str,
    start: str | None,
    end: str | None,
    by: Sequence[str],
    where: str | None,
    every: str | None,
    measures: Sequence[str],
    is_store: bool,
    **flags: Any,
) -> None:
    """Merge a rollup's rows over a range of time.

    SOURCE is a rollup database, a .toml config that names one, or a store with published sketches.
    """
    from corrie.stream import query

    import_arrow_alone()
    opened, functions = _source_and_functions(source, rollup, is_store)
    result = query(
        opened,
        rollup,
        start=start,
        end=end,
        by=_names(by),
        where=where,
        every=every,
        measures=_names(measures) or None,
        functions=functions,
    )
    emit_result(result, **flags)


def _source_and_functions(source: str, rollup: str, is_store: bool) -> tuple[Any, Any]:
    from corrie.stream.databases.opening import URL_SCHEMES

    scheme, is_url, _ = source.partition("://")
    if is_store or os.path.isdir(source) or (is_url and scheme.lower() not in URL_SCHEMES):
        return load(source, None), None
    if is_url or not source.endswith(".toml"):
        return source, None
    from corrie.cli.collecting import read_collector_config

    config = read_collector_config(source)
    own = (it for it in config.definitions if it.name == rollup)
    return config.settings["database"], getattr(next(own, None), "functions", None)


def _names(given: Sequence[str]) -> list[str]:
    return [name.strip() for names in given for name in names.split(",") if name.strip()]
