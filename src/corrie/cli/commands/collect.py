"""`corrie collect`."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import click

from corrie.cli.arrow_import import import_arrow_alone
from corrie.cli.file_flags import file_flags, take_file_options
from corrie.cli.output import info_logging, say
from corrie.cli.progress import Bar
from corrie.errors import CorrieError, DataError, UsageError

if TYPE_CHECKING:
    from corrie.sources.events.inputs import Inputs
    from corrie.stream import Pipeline
    from corrie.stream.model.partials import Chunk, Replacement
    from corrie.stream.source_port import SourcePort

T = TypeVar("T")

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_QUIET_SAVE_SECONDS = 2
_SERVICE_LOGGERS = ("corrie.sources", "corrie.stream")


@click.command("collect")
@click.argument("config")
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--follow", is_flag=True, help="Go on as the files grow, appear and are rotated.")
@click.option(
    "--replace",
    nargs=2,
    metavar="START END",
    help="Replace this range of time with the files' events, even if they were counted before.",
)
@click.option("--rollup", multiple=True, metavar="NAME", help="With --replace, change only this.")
@click.option("--quiet", is_flag=True, help="Leave out the progress and the summary.")
@file_flags
def command(
    config: str,
    files: tuple[str, ...],
    follow: bool,
    replace: tuple[str, str] | None,
    rollup: tuple[str, ...],
    quiet: bool,
    **flags: Any,
) -> None:
    """Roll up the events in files as CONFIG says.

    A FILE may be a pattern in quotes. Each event of a file counts once, however often this runs.
    With no FILE, it runs the config's [[sources]] until it is stopped, or reads standard input.
    """
    from corrie.cli.collecting import file_options_of, read_collector_config
    from corrie.sources.events import following
    from corrie.sources.events.inputs import Inputs
    from corrie.sources.events.lines import Reading
    from corrie.sources.events.positions import Positions
    from corrie.sources.files.formats import matches, names_of
    from corrie.sources.live import running
    from corrie.stream.config import SETTINGS
    from corrie.stream.correcting import replacement_of
    from corrie.stream.source_port import SourcePort

    if follow and (not files or "-" in files):
        raise click.UsageError("--follow needs files; standard input is read as it comes anyway")
    if replace and (follow or not files):
        raise click.UsageError("--replace needs files that end, or - for standard input")
    if rollup and not replace:
        raise click.UsageError("--rollup chooses what --replace changes")
    settings = read_collector_config(config)
    import_arrow_alone()
    with _naming(config):
        configured = file_options_of(settings)
        sources = [] if files else running.sources_of(settings.reading, [*SETTINGS])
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
        reading = Reading(options, port.uses, port.plan.paths)
        if sources:
            with _naming(config):
                running.expose_rollups(settings.reading, pipeline, port)
            running.run_all(sources, port, stop, progress.tick)
        elif follow:
            for chunk in progress.of(
                following.follow(files, Positions(port.positions), reading, stop), stop
            ):
                if chunk is not None:
                    port.add(chunk)
        else:
            inputs = progress.inputs = Inputs(files or ["-"], port.positions, reading, stop)
            if replace:
                replacement = replacement_of(port.plan, *replace, rollup or None)
                _check_collected(port, replacement, inputs)
                chunks = _all_or_none(progress.of(inputs.everything(), stop), stop)
                progress.outside = port.replace(replacement, chunks)
                if not pipeline.metrics().events:
                    say("the input has no events, so the range is now empty")
            else:
                for chunk in progress.of(inputs.uncounted(), stop):
                    port.add(chunk)
        if stop.is_set() and not port.save_now(_QUIET_SAVE_SECONDS):
            cause = port.trouble or "the database is slow"
            say(f"waiting to save what was read ({cause}); a second signal gives up on it")
    progress.finish()
    metrics = pipeline.metrics()
    is_one_run = not (follow or sources or progress.known_files)
    if metrics.rejected == metrics.events > 0 and is_one_run:
        raise DataError("every event was rejected; the table corrie_rejects gives the reasons")


@contextmanager
def _naming(config: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{config}: {error}") from error


def _check_collected(port: SourcePort, replacement: Replacement, inputs: Inputs) -> None:
    """A known file keeps its position, so its new lines are still to be collected."""
    for name, chunks in inputs.remainders():
        if port.reaches_range(replacement, chunks):
            raise UsageError(
                f"{name} has new lines in the range, which would count a second time when they "
                "are collected; collect it without --replace first"
            )


def _all_or_none(chunks: Iterable[Chunk], stop: threading.Event) -> Iterator[Chunk]:
    yield from chunks
    if stop.is_set():
        raise CorrieError("stopped before the end of the input, so nothing was replaced")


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
        self.inputs: Inputs | None = None
        self.outside = 0
        self._bar = bar
        self._pipeline, self._is_quiet = pipeline, is_quiet
        self._pace_seconds = 0.5 if bar.is_on else 10
        self._start = self._shown_at = time.monotonic()
        self._shown_events = 0

    @property
    def known_files(self) -> int:
        return 0 if self.inputs is None else self.inputs.known_files

    def of(self, items: Iterable[T], stop: threading.Event) -> Iterator[T]:
        """Yields the items until `stop` is set, and shows the progress between them."""
        for item in items:
            yield item
            self.tick()
            if stop.is_set():
                return

    def tick(self) -> None:
        elapsed = time.monotonic() - self._shown_at
        if elapsed >= self._pace_seconds and not self._is_quiet:
            events = self._pipeline.metrics().events
            more = events - self._shown_events
            text = f"{events:,} events so far, {more / elapsed:,.0f} a second"
            self._bar.show(text, None if self.inputs is None else self.inputs.share)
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
            "outside the range": self.outside,
            "too late": metrics.late,
            "in overflow rows": metrics.overflowed,
            "row saved" if metrics.rows_saved == 1 else "rows saved": metrics.rows_saved,
            "of the files seen before": self.known_files,
        }
        noun = "event" if metrics.events == 1 else "events"
        parts = [f"{metrics.events:,} {noun} in {time.monotonic() - self._start:.1f} s"]
        parts += [f"{count:,} {note}" for note, count in notes.items() if count]
        say(", ".join(parts + [f"version {metrics.version}"] * (metrics.version is not None)))
