"""`corrie publish`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from corrie import validators
from corrie.cli import options
from corrie.cli.repeating import repeat
from corrie.cli.writing import report, require_published
from corrie.engine.table import Table
from corrie.errors import DataError, SchemaError
from corrie.producer import Producer
from corrie.producer.validation import Validator
from corrie.schema.binding import bind
from corrie.schema.schemas import Schemas
from corrie.schema.shapes import Member, Struct
from corrie.schema.text import parse_schemas
from corrie.tools.key_text import key_parts, key_value

if TYPE_CHECKING:
    from corrie.sources.files import DataFile
    from corrie.sources.sql import Query

    Source = DataFile | Query

_FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "arrow"]


@click.command("publish")
@options.store
@click.argument("file")
@click.option("--type", "type_name", required=True, metavar="TYPE", help="The records' type.")
@click.option("--key", metavar="K[,K]", help="The fields that identify a record of a new type.")
@click.option("--sql", metavar="QUERY", help="Publish this query's rows; FILE is the database.")
@click.option("--every", type=options.DURATION, help="Keep publishing, this often, until stopped.")
@click.option("--update", is_flag=True, help="Put these records, and leave the rest.")
@click.option("--delete", is_flag=True, help="Remove the records whose keys the file lists.")
@click.option("--allow-empty", is_flag=True, help="Let a file with no records empty the type.")
@click.option("--alter", is_flag=True, help="Let the file add or drop fields of the type.")
@click.option("--format", type=click.Choice(_FORMATS), help="If the file's name does not tell.")
@click.option("--text", multiple=True, metavar="COLUMN", help="Keep this new CSV column as text.")
@click.option("--schema", metavar="FILE", help="Take the types from Hollow's schema text.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", help="Tag the version.")
@click.option("--min-count", type=click.IntRange(0), help="Refuse fewer records than this.")
@click.option("--max-count-change", type=options.SHARE, help="Refuse a larger rise or fall.")
@click.option("--max-added", type=options.SHARE, help="Refuse a larger share of new records.")
@click.option("--max-removed", type=options.SHARE, help="The same for removed records.")
@click.option("--max-modified", type=options.SHARE, help="The same for modified records.")
@click.option("--no-null-keys", is_flag=True, help="Refuse a record with a null in its key.")
@click.option("--dry-run", is_flag=True, help="Check, say what would change, and write nothing.")
@click.option("--compression", type=click.Choice(["gzip", "zstd"]), help="Compress the blobs.")
@options.wait
@options.announcer
def command(
    store: str,
    file: str,
    type_name: str,
    key: str | None,
    sql: str | None,
    every: timedelta | None,
    update: bool,
    delete: bool,
    allow_empty: bool,
    alter: bool,
    format: str | None,
    text: tuple[str, ...],
    schema: str | None,
    tags: tuple[str, ...],
    dry_run: bool,
    compression: Literal["gzip", "zstd"] | None,
    wait: timedelta,
    announcer: str | None,
    **rules: Any,
) -> None:
    """Publish a file as all records of a type, and print the version.

    FILE is CSV, TSV, JSON, JSON Lines, Parquet or Arrow, compressed or not; - is standard input.
    Once the type exists, its schema decides how the file is read. With --sql, FILE is a
    postgresql:// URL or a SQLite database.
    """
    if update and delete:
        raise click.UsageError("a file holds records for --update or keys for --delete, not both")
    if any("=" not in tag for tag in tags):
        raise click.BadParameter("a tag is NAME=VALUE", param_hint="--tag")
    if every is not None and (not every or dry_run or file == "-"):
        raise click.UsageError("--every takes a time above 0, and neither --dry-run nor - as FILE")
    open_source = _opener(file, sql, format, text)
    tagged = dict(tag.split("=", 1) for tag in tags)
    fields = None if key is None else [name.strip() for name in key.split(",")]
    declared = (
        None if schema is None else parse_schemas(Path(schema).read_text("utf-8-sig", "replace"))
    )
    if delete:
        require_published(store)

    def publish(source: Source) -> None:
        before = producer.state
        schemas: Schemas = {**(before.schemas if before else {}), **(declared or {})}
        if delete:
            assert before is not None
            with producer.update(tags=tagged) as changes:
                changes.delete_all(type_name, _keys(source, schemas, before[type_name]))
        else:
            if update and before is not None and type_name not in schemas and key is None:
                before[type_name]  # Most likely misspelt; this names the nearest type.
            shape = bind(schemas, type_name) if type_name in schemas else None
            rows = source.read(shape, key=fields or (), text=text)
            given: dict[str, Any] = {"type": type_name, "key": fields, "alter": alter}
            try:
                if update:
                    with producer.update(tags=tagged) as changes:
                        changes.put_all(rows, **given)
                else:
                    producer.publish(rows, tags=tagged, allow_empty=allow_empty, **given)
            except (DataError, SchemaError) as error:
                if source.name in str(error):
                    raise
                raise click.ClickException(f"{source.name}: {error}") from error

    def publish_again() -> None:
        before = producer.state
        with open_source() as source:
            publish(source)
        if producer.last_cycle and producer.last_cycle.changed:
            report(store, producer, before, dry_run=False)

    with ExitStack() as stack:
        # The source comes first, so that a misspelt one does not make a store.
        with open_source() as first:
            producer = Producer(
                store,
                schemas=declared,
                validators=list(_validators(type_name, **rules)),
                dry_run=dry_run,
                compression=compression,
                wait=wait.total_seconds(),
                announcer=announcer,
            )
            before = stack.enter_context(producer).state
            publish(first)
        report(store, producer, before, dry_run=dry_run)
        del before  # Or a long run would keep it in memory.
        if every is not None:
            repeat(publish_again, every.total_seconds())


def _opener(
    file: str, sql: str | None, format: str | None, text: tuple[str, ...]
) -> Callable[[], AbstractContextManager[Source]]:
    from corrie.sources.files import open_file
    from corrie.sources.sql import open_query

    if sql is None and "://" in file:
        raise click.UsageError("FILE is a URL; to publish from a database, add --sql QUERY")
    if sql is not None and (format or text):
        raise click.UsageError("--format and --text are for files; in a query, use CAST")
    return partial(open_file, file, format) if sql is None else partial(open_query, file, sql)


def _validators(
    name: str,
    *,
    min_count: int | None,
    max_count_change: float | None,
    max_added: float | None,
    max_removed: float | None,
    max_modified: float | None,
    no_null_keys: bool,
) -> Iterator[Validator]:
    if min_count is not None:
        yield validators.MinCount(min_count, name)
    if max_count_change is not None:
        yield validators.CountChange(max_count_change, name)
    if (max_added, max_removed, max_modified) != (None, None, None):
        yield validators.ChangedShare(
            added=max_added, removed=max_removed, modified=max_modified, type=name
        )
    if no_null_keys:
        yield validators.NoNullKeys(name)


def _keys(source: Source, schemas: Schemas, table: Table[Any]) -> Iterator[object]:
    """The file has the key's fields, nested or by their dotted names; others are ignored."""
    parts = key_parts(table)
    shape = bind(schemas, table.schema.name)
    # A column with a dotted name is no field, so its type would be guessed.
    dotted = [Member(part.name, part.name, part.shape) for part in parts if "." in part.name]
    for batch in source.read(Struct(shape.name, [*shape.members, *dotted])):
        for row in batch.to_pylist():
            found = (_at(row, part.name, source.name) for part in parts)
            values = tuple(
                key_value(part, value) if isinstance(value, str) else value
                for part, value in zip(parts, found, strict=True)
            )
            yield values if len(values) > 1 else values[0]


def _at(row: Any, path: str, file_name: str) -> Any:
    if isinstance(row, dict):
        if path in row:
            return row[path]
        first, _, rest = path.partition(".")
        if first in row:
            return _at(row[first], rest, file_name)
    raise DataError(f"{file_name} lacks the key's field {path!r}; --delete needs all of them")
