"""What a user may say about how files are read: flags of both commands, and keys of a config.

Each is needed only where a file does not tell by itself.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from corrie.errors import UsageError

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx", "combined", "logfmt")
CHOICES = {
    "format": FORMATS,
    "decimal": (".", ","),
    "dates": ("dmy", "mdy"),
    "quoting": ("standard", "backslash", "none"),
    "totals": ("skip", "keep"),
}


class OptionError(UsageError):
    """It keeps the option's name apart, so that a command can show it as a flag."""

    def __init__(self, option: str, cause: str) -> None:
        super().__init__(option, cause)
        self.option, self.cause = option, cause

    def __str__(self) -> str:
        return f"{self.option}: {self.cause}"


@dataclass(frozen=True)
class FileOptions:
    format: str | None = None
    pattern: str | None = None
    encoding: str | None = None
    separator: str | None = None
    quoting: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    records_path: str | None = None
    totals: str | None = None
    decimal: str | None = None
    dates: str | None = None
    nulls: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            self._expect(name, getattr(self, name) in choices, " or ".join(map(repr, choices)))
        for name in ("pattern", "encoding", "separator", "sheet", "records_path"):
            self._expect(name, isinstance(getattr(self, name), str), "text in quotes")
        line, nulls = self.header_line, self.nulls
        self._expect("header_line", type(line) is int and line > 0, "a line's number, from 1 up")
        is_list = isinstance(nulls, list | tuple) and all(isinstance(it, str) for it in nulls)
        self._expect("nulls", is_list, 'a list such as ["NA"]')
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        is_mark = re.fullmatch(r'[^\w"\r\n\0\x80-\U0010ffff]', self.separator or "")
        self._expect("separator", bool(is_mark), "one character such as ';', or 'tab'")
        try:
            "".encode(self.encoding or "ascii")
        except (LookupError, ValueError):
            self._expect("encoding", False, "a name such as 'cp1252' or 'shift_jis'")
        if self.pattern is not None:
            self._check_pattern(self.pattern)

    def _check_pattern(self, pattern: str) -> None:
        try:
            has_names = bool(re.compile(pattern).groupindex)
        except re.error as error:
            raise OptionError("pattern", f"it is no regular expression: {error}") from None
        self._expect("pattern", has_names, r"named groups, as in '(?P<status>\d+)'")
        self._expect("format", False, "none, as there is a pattern")

    def _expect(self, name: str, is_valid: bool, expected: str) -> None:
        if not is_valid and (given := getattr(self, name)) is not None:
            raise OptionError(name, f"expected {expected}, not {given!r:.60}")
