"""Which format a file has. An option decides, then a signature, then the name, then the text."""

from __future__ import annotations

import codecs
import glob
import os
import re

from corrie.errors import DataError, SourceError
from corrie.sources.files.lines import LineFormat
from corrie.sources.files.options import FileOptions

WHOLE_FORMATS = ("json", "parquet", "arrow", "xlsx")
"""Those that cannot be read as they arrive."""

_SIGNATURES = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
}
_BY_SUFFIX = {"csv": "csv", "tsv": "tsv", "json": "json", "jsonl": "jsonl", "ndjson": "jsonl"}
_DOCUMENT = re.compile(rb"\[\s*([{\]]|\Z)|\{[ \t]*[\r\n]")
_CLOCK = re.compile(rb"\d\d:\d\d:\d\d")
_LOG_LINE = re.compile(
    # A time and then a word. In a table, a separator would follow the time or its zone.
    rb"\[?[-\w/. ]{0,20}\d\d:\d\d:\d\d(?:[.,]\d{3,9})?(?:Z|[-+][\d:]+)?\]? ++"
    rb"(?![AaPp][Mm]\b|[-+]\d|[A-Z]{1,4}(?:[,;|\t]|$))[^,;|\t]"
    rb"|\d{10}(?:\.\d+)? ++[^\s,;|]+ ++[^\s,;|]"
)
# A log may start with a line that is cut short, or is no event.
_LINES = {
    "jsonl": re.compile(rb'^[ \t]*\{\s*["}]', re.MULTILINE),
    "combined": re.compile(rb'^(?:\S+, )*\S+ \S+ \S+ \[\d\d/\w{3}/\d{4}:[^]\n]*\] "', re.MULTILINE),
    "logfmt": re.compile(
        rb'\A(?:.*\n)?[\w.@-]+=(?:"[^"\n]*"|[^\s,;"]*)(?: +[\w.@-]+=|\r?\n)'
        rb'|\A[\w.@-]+=(?:"[^"\n]{4000}|[^\s,;"]{4000})'  # The first value fills the whole sample.
    ),
}


def matches(pattern: str) -> list[str]:
    """The files that a path or a glob names, in order."""
    if os.path.exists(pattern):
        return [pattern]
    return sorted(filter(os.path.isfile, glob.glob(os.path.expanduser(pattern), recursive=True)))


def names_of(pattern: str) -> list[str]:
    """As `matches`, where there must be some. `-` is standard input."""
    if os.path.isdir(pattern) and pattern != "-":
        raise DataError(f"{pattern} is a directory; name its files, as in '{pattern}/*'")
    if not (names := ["-"] if pattern == "-" else matches(pattern)):
        raise SourceError(f"cannot read {pattern}: there is no such file")
    return names


def binary_format(front: bytes) -> str | None:
    return next((it for mark, it in _SIGNATURES.items() if front.startswith(mark)), None)


def format_of(name: str, front: bytes, options: FileOptions) -> str:
    """One of `FORMATS`, or `pattern`. JSON with a record on each line is `jsonl`."""
    if options.pattern is not None:
        return "pattern"
    suffixes = os.path.basename(name).lower().split(".")[1:]
    named = next((_BY_SUFFIX[it] for it in reversed(suffixes) if it in _BY_SUFFIX), None)
    format = options.format or binary_format(front) or named
    if options.records_path is not None:
        if format not in (None, "json", "jsonl"):
            raise DataError(f"--records is for JSON, and this is {format}")
        return "json"
    if format not in (None, "json", "jsonl"):
        return str(format)
    text = front.removeprefix(codecs.BOM_UTF8).lstrip()
    first, *rest = text.splitlines() or [b""]
    if format == "jsonl":
        is_one_of_many = first.rstrip().endswith(b"]") and any(map(bytes.strip, rest))
        is_array = text.startswith(b"[") and _DOCUMENT.match(text) and not is_one_of_many
        return "json" if is_array else "jsonl"
    if _DOCUMENT.match(text) or (format and rest and first.rstrip().endswith((b",", b"[", b"{"))):
        return "json"
    if format == "json":
        return "jsonl"
    for format, pattern in _LINES.items():
        if pattern.search(text[:4096]) and not options.separator:
            return format
    if b"\0" in text[:64]:
        raise DataError("it is neither text nor Parquet, Arrow or a workbook")
    if not (options.separator or options.header_line) and _is_other_log(suffixes, text[:4096]):
        raise DataError(
            "it looks like a log, and not a table with a header; name its fields with --pattern, "
            "or give --format csv"
        )
    return "csv"


def _is_other_log(suffixes: list[str], text: bytes) -> bool:
    """A header has no time of day in it, and a title above one has none in the line after it."""
    filled = [line for line in text.splitlines() if line.strip() and not line.startswith(b"#")]
    if sum(bool(_LOG_LINE.match(line)) for line in filled) > len(filled) / 2:
        return True
    first, second, *_ = [*filter(bytes.strip, text.splitlines()), b"", b""]
    if "log" in suffixes and b" " in first and not re.search(rb"[,;\t|]", first):
        return True
    goes_on = not second or second.startswith((b" ", b"\t", b"Traceback")) or _CLOCK.search(second)
    return bool(_CLOCK.search(first) and goes_on)


def line_format(format: str, front: bytes, options: FileOptions, encoding: str) -> LineFormat:
    """For the formats whose lines are rows of text. Imported late, since they import pyarrow."""
    from corrie.sources.files.readers.csv_layout import layout_of
    from corrie.sources.files.readers.delimited import Delimited
    from corrie.sources.files.readers.logs import Log

    if format in ("csv", "tsv"):
        layout = layout_of(front, options, "\t" if format == "tsv" else ",", encoding)
        return Delimited(layout, options)
    return Log(format, options)
