"""`corrie collect`."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from corrie.cli.arrow_import import import_arrow_alone
from corrie.cli.file_flags import file_flags, take_file_options
from corrie.cli.output import info_logging, say
from corrie.cli.progress import Bar
from corrie.errors import DataError, UsageError
from corrie.sources.files.options import FileOptions

if TYPE_CHECKING:
    from corrie.sources.events.lines import Reading
    from corrie.stream import Pipeline
    from corrie.stream.model.partials import Chunk
    from corrie.stream.source_port import SourcePort

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_QUIET_SAVE_SECONDS = 2
_SERVICE_LOGGERS = ("corrie.sources", "corrie.stream")


@click.command("collect")
@click.argument("config")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--follow", is_flag=True, help="Go on as the files grow, appear and are rotated.")
@click.option("--quiet", is_flag=True, help="Leave out the progress and the summary.")
@file_flags
def command(config: str, files: tuple[str, ...], follow: bool, quiet: bool, **flags: Any) -> None:
    """Roll up the events in files as CONFIG says.

    A FILE may be a pattern in quotes. Each event of a file counts once, however often this runs.
    With no FILE, it runs the config's [[sources]] until it is stopped, or reads standard input.
    """
    from corrie.sources.events.lines import Reading
    from corrie.sources.files.formats import matches, names_of
    from corrie.sources.live import running
    from corrie.stream.config import SETTINGS, read_config
    from corrie.stream.source_port import SourcePort

    if follow and (not files or "-" in files):
        raise click.UsageError("--follow needs files; standard input is read as it comes anyway")
    file_keys = [field.name for field in fields(FileOptions)]
    settings = read_config(config, [*file_keys, *running.KEYS])
    import_arrow_alone()
    try:
        configured = FileOptions(**{k: v for k, v in settings.reading.items() if k in file_keys})
        sources = [] if files else running.sources_of(settings.reading, [*SETTINGS])
    except UsageError as error:
        raise UsageError(f"{config}: {error}") from error
    options = take_file_options(flags, configured)
    for pattern in files:
        if follow and not matches(pattern):
            say(f"waiting for {pattern}")
        else:
            names_of(pattern)
    with (
        _stopping() as stop,
        info_logging(*(_SERVICE_LOGGERS if sources and not quiet else ())),
        settings.open() as pipeline,
        Bar(not quiet and not sources) as bar,
    ):
        port, progress = SourcePort(pipeline), _Progress(pipeline, quiet, bar)
        if sources:
            running.run_all(sources, port, stop, progress.tick)
        else:
            reading = Reading(options, port.uses, port.plan.paths)
            for chunk in _chunks(files or ["-"], follow, port, reading, stop, progress):
                port.add(chunk)
                progress.tick()
                if stop.is_set():
                    break
        if stop.is_set() and not port.save_now(_QUIET_SAVE_SECONDS):
            cause = port.trouble or "the database is slow"
            say(f"waiting to save what was read ({cause}); a second signal gives up on it")
    progress.finish()
    metrics = pipeline.metrics()
    is_one_run = not (follow or sources or progress.known_files)
    if metrics.rejected == metrics.events > 0 and is_one_run:
        raise DataError("every event was rejected; the table corrie_rejects gives the reasons")


def _chunks(
    patterns: Sequence[str],
    is_following: bool,
    port: SourcePort,
    reading: Reading,
    stop: threading.Event,
    progress: _Progress,
) -> Iterator[Chunk]:
    from corrie.sources.events.files import EventFile
    from corrie.sources.events.following import follow
    from corrie.sources.events.pipes import pipe_chunks
    from corrie.sources.events.positions import Positions
    from corrie.sources.files.formats import names_of
    from corrie.stream.model.partials import Chunk

    positions = Positions(port.positions)
    if is_following:
        yield from (chunk or Chunk(()) for chunk in follow(patterns, positions, reading, stop))
        return
    names = [name for pattern in patterns for name in names_of(pattern)]
    for position, name in enumerate(names):
        if name == "-":
            yield from pipe_chunks("standard input", sys.stdin.fileno(), reading, stop)
        elif not os.path.isfile(name):
            with open(name, "rb") as pipe:
                yield from pipe_chunks(name, pipe.fileno(), reading, stop)
        else:
            with closing(EventFile(name, positions, reading)) as file:
                for chunk in file.chunks(is_complete=True):
                    progress.share = (position + file.share) / len(names)
                    yield chunk
                progress.known_files += file.was_known


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """The first signal stops the reading, so that what was read is saved. A second one kills."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        # Another thread sets the event, because this handler may have interrupted the main thread
        # while it holds the event's lock.
        threading.Thread(target=stop.set).start()

    before = {number: signal.signal(number, on_signal) for number in _SIGNALS}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Progress:
    def __init__(self, pipeline: Pipeline, is_quiet: bool, bar: Bar) -> None:
        self.known_files = 0
        self.share: float | None = None
        self._bar = bar
        self._pipeline, self._is_quiet = pipeline, is_quiet
        self._pace_seconds = 0.5 if bar.is_on else 10
        self._start = self._shown_at = time.monotonic()
        self._shown_events = 0

    def tick(self) -> None:
        elapsed = time.monotonic() - self._shown_at
        if elapsed >= self._pace_seconds and not self._is_quiet:
            events = self._pipeline.metrics().events
            more = events - self._shown_events
            text = f"{events:,} events so far, {more / elapsed:,.0f} a second"
            self._bar.show(text, self.share)
            if more and not self._bar.is_on:
                say(text)
            self._shown_at, self._shown_events = time.monotonic(), events

    def finish(self) -> None:
        if self._is_quiet:
            return
        metrics = self._pipeline.metrics()
        notes = {
            "rejected": metrics.rejected,
            "skipped by a measure": metrics.skipped,
            "missed by a lookup": metrics.missed,
            "too late": metrics.late,
            "in overflow rows": metrics.overflowed,
            "row saved" if metrics.rows_saved == 1 else "rows saved": metrics.rows_saved,
            "of the files seen before": self.known_files,
        }
        noun = "event" if metrics.events == 1 else "events"
        parts = [f"{metrics.events:,} {noun} in {time.monotonic() - self._start:.1f} s"]
        parts += [f"{count:,} {note}" for note, count in notes.items() if count]
        say(", ".join(parts + [f"version {metrics.version}"] * (metrics.version is not None)))
