"""`corrie log`."""

from __future__ import annotations

import click

from corrie.cli import options
from corrie.cli.output import emit_json, emit_table, version_text
from corrie.runtime.printing import printable
from corrie.store.read.versions import VersionInfo, log
from corrie.tools.sizes import size_text


@click.command("log")
@options.store
@click.option("--limit", type=click.IntRange(1), help="List only the newest so many.")
@options.as_json
def command(store: str, limit: int | None, as_json: bool) -> None:
    """List the versions, newest first.

    A modified record counts as one added and one removed; diff tells them apart.
    """
    versions = log(store, limit=limit)
    if as_json:
        for info in versions:
            emit_json(_document(info))
    else:
        emit_table([_row(info) for info in versions])


def _document(info: VersionInfo) -> dict[str, object]:
    return {
        **vars(info),
        "version": version_text(info.version),
        "parent": version_text(info.parent),
        "rollback_of": version_text(info.rollback_of),
        "time": info.time and info.time.isoformat(),
        "changes": {name: {"added": a, "removed": r} for name, (a, r) in info.changes.items()},
    }


def _row(info: VersionInfo) -> list[str]:
    sizes = {"delta": info.delta_bytes, "snapshot": info.snapshot_bytes}
    notes = [
        *(["pinned"] if info.pinned else ["announced"] if info.announced else []),
        *(["new schema"] if info.schema_changed else []),
        *([f"rollback of {info.rollback_of}"] if info.rollback_of else []),
        *(f"{name}={value}" for name, value in info.tags.items()),
    ]
    changes = (f"{name} +{added:,} -{removed:,}" for name, (added, removed) in info.changes.items())
    return [
        str(info.version),
        f"{info.time:%Y-%m-%d %H:%M:%S} UTC" if info.time else "-",
        ", ".join(f"{kind} {size_text(size)}" for kind, size in sizes.items() if size is not None),
        printable(", ".join(changes)),
        ", ".join(map(printable, notes)),
    ]
