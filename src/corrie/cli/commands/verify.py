"""`corrie verify`."""

from __future__ import annotations

from dataclasses import asdict

import click

from corrie.cli import options
from corrie.cli.output import emit, emit_json, say
from corrie.runtime.printing import printable
from corrie.store.admin.verification import verify


@click.command("verify")
@options.store
@options.as_json
def command(store: str, as_json: bool) -> None:
    """Check every blob and the chain.

    It prints a line for each problem, and changes nothing.
    """
    report = verify(store)
    if as_json:
        emit_json({"ok": report.ok, **asdict(report)})
    else:
        for problem in report.problems:
            emit(printable(problem))
        for note in report.notes:
            say(note)
    if not report.ok:
        raise click.ClickException(
            f"{len(report.problems):,} problem(s) in the store; the first: {report.problems[0]}"
        )
    say(f"{report.blobs:,} blobs of {report.versions:,} versions are sound")
