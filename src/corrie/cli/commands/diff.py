"""`corrie diff`."""

from __future__ import annotations

from collections import Counter

import click

from corrie.cli import options
from corrie.cli.changes import COLOURS, MARKS, emit_fields, fields_document, value_text
from corrie.cli.output import emit, emit_coloured, say
from corrie.cli.reading import load
from corrie.consumer import Consumer
from corrie.engine.state import State
from corrie.engine.views.plain import to_json
from corrie.errors import UsageError
from corrie.runtime.printing import printable
from corrie.tools.comparing import RecordChange, TypeChange, compare, type_changes
from corrie.tools.versions import find_version


@click.command("diff")
@options.store
@click.argument("old", metavar="[A]", required=False)
@click.argument("new", metavar="[B]", required=False)
@click.option("--other", metavar="STORE", help="Take B from this store.")
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Only this type; repeatable.")
@options.as_json
def command(
    store: str,
    old: str | None,
    new: str | None,
    other: str | None,
    types: tuple[str, ...],
    as_json: bool,
) -> None:
    """Print what changed from version A to version B, by key and field.

    B is the latest by default, and A the one before it; with --other, both are the latest.
    """
    before = _version(store, old or ("latest" if other else "latest~1"))
    after = _version(other or store, new or "latest")
    counts: Counter[str] = Counter()
    states = _states(store, before, other, after)
    for retyped in type_changes(*states, types=types):
        counts["retyped"] += 1
        _print_retyped(retyped, as_json)
    for change in compare(*states, types=types):
        counts[change.kind] += 1
        if as_json:
            document = {"type": change.type, "key": change.key, "kind": change.kind}
            fields = {
                "old": change.old,
                "new": change.new,
                "fields": fields_document(change.fields),
            }
            emit(to_json(document | fields).decode())
        else:
            _print(change)
    say(", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items())) or "no difference")


def _version(store: str, name: str) -> int:
    try:
        return find_version(store, name)
    except UsageError as error:
        raise click.UsageError(f"{error}. To compare two stores, use --other") from error


def _states(store: str, before: int, other: str | None, after: int) -> tuple[State, State]:
    if other is not None:
        return load(store, before), load(other, after)
    with Consumer(store, version=before) as consumer:
        return consumer.state, consumer.at(after)


def _print_retyped(change: TypeChange, as_json: bool) -> None:
    if as_json:
        fields = [{"path": change.field, "old": change.old, "new": change.new}]
        document = {"type": change.type, "key": None, "kind": "retyped", "old": None, "new": None}
        emit(to_json(document | {"fields": fields}).decode())
    else:
        heading = printable(f"! {change.type}.{change.field}")
        emit_coloured((heading, "yellow"), (printable(f": {change.old} -> {change.new}"), None))


def _print(change: RecordChange) -> None:
    key = "" if change.key is None else f" {value_text(change.key)}"
    heading = f"{MARKS[change.kind]} {printable(change.type)}{key}"
    whole = change.old if change.new is None else change.new
    rest = "" if change.kind == "modified" else f" {value_text(whole)}"
    emit_coloured((heading, COLOURS[change.kind]), (rest, None))
    emit_fields(change.fields)
