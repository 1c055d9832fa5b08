"""`corrie replicate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from corrie.cli import options
from corrie.cli.arrow_import import import_arrow_alone

if TYPE_CHECKING:
    from corrie.replication import Table


@click.command("replicate")
@click.argument("database")
@options.store
@click.option(
    "--table", "names", multiple=True, metavar="TABLE", help="Replicate this table or topic."
)
@click.option("--columns", multiple=True, metavar="TABLE=A,B", help="Only these, and the key.")
@click.option("--exclude", multiple=True, metavar="TABLE=A,B", help="All columns but these.")
@click.option("--where", multiple=True, metavar="TABLE=SQL", help="Only the rows that meet this.")
@click.option("--type", "types", multiple=True, metavar="TABLE=NAME", help="Name its root type.")
@click.option("--name", help="Name PostgreSQL's slot and publication. A new one rereads Kafka.")
@click.option("--check", is_flag=True, help="Only say what the server and the tables lack.")
@click.option("--verify", is_flag=True, help="Only compare the dataset with the database.")
@click.option("--drop", is_flag=True, help="Only remove what it made in the database.")
@click.option("--metrics", metavar="[HOST:]PORT", help="Serve metrics to Prometheus.")
@options.announcer
@options.keep
@options.keep_for
def command(
    database: str,
    store: str,
    names: tuple[str, ...],
    columns: tuple[str, ...],
    exclude: tuple[str, ...],
    where: tuple[str, ...],
    types: tuple[str, ...],
    check: bool,
    verify: bool,
    drop: bool,
    metrics: str | None,
    **settings: Any,
) -> None:
    """Keep a dataset equal to a database's tables, or to Kafka's topics.

    DATABASE is a postgresql://, mysql:// or kafka:// URL. It copies the tables, and then follows
    every commit until it is stopped. While another process is doing so, it stands by.
    """
    import_arrow_alone()
    from corrie.cli import replicating

    if check + verify + drop > 1:
        raise click.UsageError("give only one of --check, --verify and --drop")
    if not (names or drop or check):
        raise click.UsageError("name at least one --table")
    choices = {"--columns": columns, "--exclude": exclude, "--where": where, "--type": types}
    tables = _tables(names, {flag: _by_table(flag, it, names) for flag, it in choices.items()})
    with replicating.opened(database, store, tables, settings) as replicator:
        if check:
            replicating.check(replicator)
        elif verify:
            replicating.verify(replicator)
        elif drop:
            replicating.drop(replicator)
        else:
            replicating.run(replicator, metrics)


def _by_table(flag: str, values: Sequence[str], names: Sequence[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for value in values:
        name, has_choice, choice = value.partition("=")
        if not has_choice or name not in names:
            raise click.UsageError(
                f"{flag} takes TABLE=..., with a table as --table names it, not {value!r}"
            )
        found.setdefault(name, []).append(choice)
    return found


def _tables(names: Sequence[str], chosen: dict[str, dict[str, list[str]]]) -> list[Table]:
    """A flag that is repeated for a table adds to its columns or its conditions."""
    from corrie.replication import Table

    def listed(flag: str, name: str) -> list[str]:
        return [it.strip() for text in chosen[flag].get(name, []) for it in text.split(",")]

    return [
        Table(
            name,
            columns=listed("--columns", name) or None,
            exclude=listed("--exclude", name),
            where=") AND (".join(chosen["--where"].get(name, [])) or None,
            type=chosen["--type"].get(name, [None])[-1],
        )
        for name in names
    ]
