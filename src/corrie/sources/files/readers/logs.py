"""Splits a text log into rows of text: access logs, logfmt, or lines that match a pattern."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from corrie.sources.files.lines import BadLine, Lines, Parsed
from corrie.sources.files.options import FileOptions

_IN_QUOTES = r'(?:[^"\\]++|\\.)*+'
_COMBINED = re.compile(
    # The client may be X-Forwarded-For's list. A user's name may have spaces, but that is believed
    # only after an empty ident, since a log with one more field in front would look the same.
    r"(?P<client>(?:\S++(?<=,) )*+\S++) (?P<ident>\S+) (?P<user>\S+|(?<= - )(?!- ).+?) "
    r"\[(?P<time>[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z-]+) (?P<path>(?:[^"\\ ]++|\\.)++)(?: (?P<protocol>[^" ]+))?'
    rf'|(?P<request>{_IN_QUOTES}))" (?P<status>\d{{3}}|-) (?P<bytes>\d+|-)'
    rf'(?: "(?P<referrer>{_IN_QUOTES})" "(?P<user_agent>{_IN_QUOTES})")?'
    r"(?: (?P<further>.+))?"
)
# nginx joins the values of several upstream servers by ", " and " : ", without quotes.
_FURTHER = re.compile(
    rf'(?=\S)(?:([A-Za-z_][\w-]*+)=)?(?:"({_IN_QUOTES})"|\[([^][]*+)\](?!\S)'
    r"|((?:\S++(?:(?<=,) | : ))*+\S*+))"
)
_PAIR = re.compile(rf'([^\s="]+)(?:(=)(?:("{_IN_QUOTES}")|(?!")(\S*+)))?(?:\s+|$)')
_PAIRS = re.compile(rf"(?>{_PAIR.pattern})+")

Row = Mapping[str, str | None]


class Log(Lines):
    start_bytes = 0
    separator: str | None = None
    notes: Sequence[str] = ()

    def __init__(self, format: str, options: FileOptions) -> None:
        self._nulls = {"", *options.nulls}
        self.optional: Collection[str] = ()
        self._read: Callable[[str], Row | None]
        if format == "combined":
            self._read, self._reason = _access, "is not in the combined log format; give --pattern"
            self.optional = ("request",)
            self._nulls.add("-")
        elif format == "logfmt":
            self._read, self._reason = _pairs, "is not logfmt"
        else:
            search = re.compile(options.pattern or "").search
            self._read = lambda line: match.groupdict() if (match := search(line)) else None
            self._reason = "does not match the pattern"

    def split(self, data: bytes) -> list[bytes]:
        return data.splitlines(keepends=True)

    def parse(self, data: bytes, unneeded: Collection[str] = ()) -> Parsed:
        rows, bad_lines = [], []
        for raw in data.splitlines():
            if line := raw.decode().lstrip("\ufeff").rstrip():
                if row := self._read(line):
                    rows.append(row)
                else:
                    bad_lines.append(BadLine(self._reason, line))
        nulls = self._nulls
        columns = {
            name: pa.array(
                [None if (text := row.get(name)) in nulls else text for row in rows], pa.string()
            )
            for name in dict.fromkeys(name for row in rows for name in row)
        }
        return Parsed(pa.record_batch(columns), bad_lines)


def _access(line: str) -> Row | None:
    if not (match := _COMBINED.fullmatch(line)):
        return None
    row = match.groupdict()
    if further := row.pop("further"):
        for place, (name, *forms) in enumerate(_FURTHER.findall(further), 1):
            row.setdefault(name if name and name not in row else f"extra{place}", "".join(forms))
    if "\\" in line:
        return {name: text and re.sub(r'\\(["\\])', r"\1", text) for name, text in row.items()}
    return row


def _pairs(line: str) -> Row | None:
    """A key alone is true, but a line with no pair at all is only prose."""
    if "=" not in line or not _PAIRS.fullmatch(line := line.lstrip()):
        return None
    return {
        key: _unquoted(quoted) if quoted else bare if equals else "true"
        for key, equals, quoted, bare in _PAIR.findall(line)
    }


def _unquoted(quoted: str) -> str:
    if "\\" in quoted:
        with suppress(ValueError):
            return str(json.loads(quoted, strict=False).encode().decode())
    return quoted[1:-1]
