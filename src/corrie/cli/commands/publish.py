"""`corrie publish`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from corrie import validators
from corrie.cli import options
from corrie.cli.arrow_import import import_arrow_alone
from corrie.cli.file_flags import file_flags, take_file_options
from corrie.cli.output import say
from corrie.cli.progress import Bar
from corrie.cli.repeating import repeat
from corrie.cli.writing import (
    as_failed_cycle,
    removing_new_store_on_error,
    report,
    require_published,
)
from corrie.errors import (
    DataError,
    DuplicateKeyError,
    NewColumnsError,
    SchemaError,
    SourceError,
    UnknownColumnError,
)
from corrie.producer import Producer
from corrie.producer.validation import Validator
from corrie.runtime.printing import printable
from corrie.schema.binding import bind
from corrie.schema.schemas import Schemas
from corrie.schema.text import parse_schemas
from corrie.sources.files.encodings import wide_encoding
from corrie.sources.files.options import FileOptions

if TYPE_CHECKING:
    from corrie.sources.files.table import FileTable
    from corrie.sources.sql.query import Query

    Source = FileTable | Query


@click.command("publish")
@options.store
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--type", "type_name", required=True, metavar="TYPE", help="The records' type.")
@click.option("--key", metavar="K[,K]", help="The fields that identify a record of a new type.")
@click.option("--sql", metavar="QUERY", help="Publish this query's rows; FILE is the database.")
@click.option("--every", type=options.DURATION, help="Keep publishing, this often, until stopped.")
@click.option("--update", is_flag=True, help="Put these records, and leave the rest.")
@click.option("--delete", is_flag=True, help="Remove the records whose keys the file lists.")
@click.option("--allow-empty", is_flag=True, help="Let a file with no records empty the type.")
@click.option("--alter", is_flag=True, help="Let the file add, drop or widen fields.")
@file_flags
@click.option("--text", multiple=True, metavar="COLUMN", help="Keep this new column as text.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave this column out.")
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
@options.keep
@options.keep_for
@options.wait
@options.announcer
@options.as_json
def command(
    store: str,
    files: tuple[str, ...],
    type_name: str,
    key: str | None,
    sql: str | None,
    every: timedelta | None,
    update: bool,
    delete: bool,
    allow_empty: bool,
    alter: bool,
    text: tuple[str, ...],
    ignore: tuple[str, ...],
    schema: str | None,
    tags: tuple[str, ...],
    dry_run: bool,
    compression: Literal["gzip", "zstd"] | None,
    keep: int | None,
    keep_for: timedelta | None,
    wait: timedelta,
    announcer: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Publish files as all records of a type, and print the version.

    FILE is CSV, TSV, JSON, JSON Lines, Parquet, Arrow, a workbook or a log, compressed or not. It
    may be a pattern in quotes, and - is standard input. Once the type exists, its schema decides
    how the file is read. With --sql, FILE is a postgresql:// URL or a SQLite database.
    """
    import_arrow_alone()
    from corrie.cli.delete_keys import listed_keys
    from corrie.sources.files.opening import open_files
    from corrie.sources.files.table import FileTable
    from corrie.sources.sql.query import open_query

    reading = take_file_options(flags)
    if update and delete:
        raise click.UsageError("a file holds records for --update or keys for --delete, not both")
    if any("=" not in tag for tag in tags):
        raise click.BadParameter("a tag is NAME=VALUE", param_hint="--tag")
    if every is not None and (not every or dry_run or "-" in files):
        raise click.UsageError("--every takes a time above 0, and neither --dry-run nor - as FILE")
    if sql is None and any("://" in file for file in files):
        raise click.UsageError("FILE is a URL; to publish from a database, add --sql QUERY")
    if sql is not None and (files[1:] or text or ignore or reading != FileOptions()):
        raise click.UsageError("--sql takes one database, and none of the flags that read files")
    tagged = dict(tag.split("=", 1) for tag in tags)
    fields = None if key is None else [name.strip() for name in key.split(",")]
    declared = None if schema is None else _schemas_in(Path(schema).read_bytes())
    is_declared = type_name in (declared or ())
    if delete:
        require_published(store)

    bar = Bar()

    @contextmanager
    def open_source() -> Iterator[Source]:
        if sql is not None:
            with open_query(files[0], sql) as query:
                yield query
            return
        with bar, open_files(files, reading) as opened:
            table = FileTable(
                opened, reading, text, ignore, on_progress=bar.show, is_declared=is_declared
            )
            yield table
        for note in dict.fromkeys(table.notes):
            say(printable(note))

    def publish(source: Source) -> None:
        before = producer.state
        schemas: Schemas = {**(before.schemas if before else {}), **(declared or {})}
        if before is not None and type_name not in schemas and (delete or (update and key is None)):
            # The type is most likely misspelt. This raises an error that names the nearest one.
            before[type_name]
        shape = bind(schemas, type_name) if type_name in schemas else None
        if delete:
            assert before is not None and shape is not None
            with producer.update(tags=tagged) as changes:
                changes.delete_all(type_name, listed_keys(source, shape, before[type_name]))
            return
        rows = [source.read(shape, key=fields or (), alter=alter and not is_declared)]
        if isinstance(source, FileTable):
            rows.insert(0, source.outline())
        given: dict[str, Any] = {"type": type_name, "key": fields, "alter": alter}
        with _error_context(source, fields or (shape.key if shape else ())):
            if update:
                with producer.update(tags=tagged) as changes:
                    changes.put_all(rows, **given)
            else:
                producer.publish(rows, tags=tagged, allow_empty=allow_empty, **given)

    def publish_again() -> None:
        before = producer.state
        with as_failed_cycle(producer), open_source() as source:
            publish(source)
        if producer.last_cycle and producer.last_cycle.changed:
            report(store, producer, before, dry_run=False, as_json=as_json)

    with removing_new_store_on_error(store), ExitStack() as stack:
        # The source comes first, so that a misspelt one does not make a store.
        with open_source() as first:
            producer = Producer(
                store,
                schemas=declared,
                validators=list(_validators(type_name, **flags)),
                dry_run=dry_run,
                compression=compression,
                keep=keep,
                keep_for=keep_for,
                wait=wait.total_seconds(),
                announcer=announcer,
            )
            before = stack.enter_context(producer).state
            publish(first)
        report(store, producer, before, dry_run=dry_run, as_json=as_json)
        del before  # Otherwise `--every` would keep the old state in memory for good.
        if every is not None:
            repeat(publish_again, every.total_seconds())


def _schemas_in(data: bytes) -> Schemas:
    return parse_schemas(data.decode(wide_encoding(data) or "utf-8-sig", "replace"))


@contextmanager
def _error_context(source: Source, key: Sequence[str]) -> Iterator[None]:
    """Adds the source's name, and line numbers where it can, to the producer's errors."""
    from corrie.sources.files.duplicate_keys import explain_repeat
    from corrie.sources.files.table import FileTable

    try:
        yield
    except SourceError:
        raise
    except (DataError, SchemaError) as error:
        message = str(error)
        if isinstance(source, FileTable):
            is_duplicate = isinstance(error, DuplicateKeyError)
            if is_duplicate and key and (found := explain_repeat(source, key)):
                raise DataError(found) from error
            if isinstance(error, NewColumnsError | UnknownColumnError):
                message += "; --ignore leaves a column out"
        raise DataError(f"{source.name}: {message}") from error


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
        yield validators.MinCount(min_count, type=name)
    if max_count_change is not None:
        yield validators.CountChange(max_count_change, type=name)
    if (max_added, max_removed, max_modified) != (None, None, None):
        yield validators.ChangedShare(
            added=max_added, removed=max_removed, modified=max_modified, type=name
        )
    if no_null_keys:
        yield validators.NoNullKeys(type=name)
