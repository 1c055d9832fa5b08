"""Single values as a page spells them."""

from __future__ import annotations

import re
import struct
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NamedTuple

_UNITS = (("days", 86_400), ("h", 3600), ("min", 60), ("s", 1))
_SUSPECTS = re.compile(r"\A +|(?<! ) +(?=\n|\Z)|  +|[^ -~\n]|\n\Z|\A\n")
_JOINER = "\N{ZERO WIDTH JOINER}"


class Piece(NamedTuple):
    text: str
    kind: Literal["plain", "blank", "unseen"] = "plain"
    is_changed: bool = False

    @property
    def code(self) -> str:
        return {"\t": "\\t", "\r": "\\r", "\n": "\\n"}.get(self.text) or f"U+{ord(self.text):04X}"


def value_text(value: object, *, is_float32: bool = False) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return f"{len(value):,} bytes: {value.hex(' ')}"
    if is_float32 and isinstance(value, float):
        return str(_shortest_float32(value))
    return "null" if value is None else str(value)


def pieces_of(text: str, changed: range = range(0)) -> list[Piece]:
    """Sets apart what a browser would not show, and the characters in `changed`."""
    pieces = []
    for start, end, kind in _runs(text):
        cuts = sorted(
            {start, end, *(it for it in (changed.start, changed.stop) if start < it < end)}
        )
        pieces += [Piece(text[a:b], kind, a in changed) for a, b in pairwise(cuts)]
    return pieces


def changed_part(text: str, other: str) -> range:
    """What is left of `text` without the start and the end that it shares with `other`."""
    start = _shared_length(text, other)
    return range(start, len(text) - _shared_length(text[start:][::-1], other[start:][::-1]))


def span_text(seconds: float) -> str:
    unit, step = next((it for it in _UNITS if seconds >= 2 * it[1]), _UNITS[-1])
    return f"{max(0, seconds) // step:.0f} {unit}"


def figure_text(number: float | Decimal) -> str:
    """Rounded for a glance, unless it is exact by its type."""
    if not isinstance(number, float):
        return f"{number:,f}" if isinstance(number, Decimal) else f"{number:,}"
    if 1000 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number:.6g}" if number == round(number, 3) else f"{number:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _shared_length(text: str, other: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(text, other, strict=False)) if a != b)
    return next(differing, min(len(text), len(other)))


def _runs(text: str) -> Iterator[tuple[int, int, Literal["plain", "blank", "unseen"]]]:
    done = 0
    for match in _SUSPECTS.finditer(text):
        first = match[0][0]
        if first != _JOINER and unicodedata.category(first)[0] in "CZ":
            yield done, match.start(), "plain"
            yield *match.span(), "blank" if first == " " else "unseen"
            done = match.end()
    yield done, len(text), "plain"


def _shortest_float32(value: float) -> float:
    for digits in range(1, 10):
        short = float(f"{value:.{digits}g}")
        with suppress(OverflowError):
            if struct.unpack("<f", struct.pack("<f", short))[0] == value:
                return short
    return value
