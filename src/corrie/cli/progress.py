"""A progress bar on stderr. Nothing is shown, or imported, in a pipe or for work that is quick."""

from __future__ import annotations

import sys
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from corrie.cli.escaping import escaped

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_SECONDS = 0.3


class Bar:
    def __init__(self, is_wanted: bool = True) -> None:
        self.is_on = is_wanted and sys.stderr.isatty()
        self._start = time.monotonic()
        self._progress: Progress | None = None
        self._shown = ExitStack()

    def show(self, doing: str, share: float | None) -> None:
        """Without a share, the bar only pulses."""
        if not self.is_on or time.monotonic() - self._start < _DELAY_SECONDS:
            return
        doing = escaped(doing)
        if self._progress is None:
            from rich import progress

            from corrie.cli import terminal

            self._progress = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                console=terminal.console(sys.stderr),
                transient=True,
                redirect_stdout=False,
            )
            self._progress.add_task(doing)
            self._shown.enter_context(terminal.showing(self._progress))
        (task,) = self._progress.tasks
        task.total = None if share is None else 1.0
        self._progress.update(task.id, description=doing, completed=share or 0)

    def hide(self) -> None:
        self._shown.close()
        self._progress = None

    def __enter__(self) -> Self:
        self._start = time.monotonic()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.hide()
