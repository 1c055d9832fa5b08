"""Profiles a column of text: which forms its values take. It also rewrites them in standard form.

Arrow matches the standard forms a batch at a time. Python parses only the other values, and each
distinct text once.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corrie.sources.files.values import parsing
from corrie.sources.files.values.parsing import ANY, Ambiguity, Interpretation, Kind


class Form(NamedTuple):
    """How a text parses, without the value itself."""

    kinds: tuple[tuple[str, Kind], ...]
    ambiguity: Ambiguity = Ambiguity.NONE
    sign: str = ""
    is_cut: bool = False

    def kind(self, convention: str) -> Kind | None:
        kinds = dict(self.kinds)
        return kinds.get(ANY) or kinds.get(convention)


class Example(NamedTuple):
    row: int
    text: str


@dataclass(frozen=True)
class Target:
    """What a column is to become."""

    description: str
    read: Callable[[str], Interpretation]
    kinds: Collection[Kind]


_EXACT = (Kind.INTEGER, Kind.LONG, Kind.WHOLE)
_TIMES = (Kind.DATE, Kind.LOCAL_TIME, Kind.UTC_TIME, Kind.OFFSET_TIME)
ANYTHING = Target("anything", parsing.anything, tuple(Kind))
BOOLEAN = Target("true or false", parsing.boolean, [Kind.BOOLEAN])
INTEGER = Target("a 64-bit integer without leading zeros", parsing.number, _EXACT)
WIDE_INTEGER = Target("an integer without leading zeros", parsing.number, [*_EXACT, Kind.HUGE])
FLOAT = Target(
    "a number that a double holds", parsing.number, [Kind.INTEGER, Kind.WHOLE, Kind.FLOAT]
)
DECIMAL = Target("a number", parsing.number, [*_EXACT, Kind.FLOAT, Kind.HUGE])
DATE = Target("a date such as 2024-01-31", parsing.time, _TIMES[:2])
TIME = Target("a time such as 2024-01-31T12:00:00", parsing.time, _TIMES)
NULL = Form(((ANY, Kind.NULL),))


class _Plain(NamedTuple):
    form: Form
    pattern: str
    check: pa.DataType | None = None
    """A cast that must work too, since 30 February or a huge integer matches the pattern."""


def _plain(kind: Kind, pattern: str, check: pa.DataType | None = None) -> _Plain:
    return _Plain(Form(((ANY, kind),)), pattern, check)


_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_CLOCK = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"
_NANOSECONDS = rf"^({_DAY}[T ]\d\d:\d\d:\d\d\.\d{{6}})\d{{1,3}}(Z|[-+]\d\d:\d\d)?$"
_INSTANT = pa.timestamp("us", "UTC")
_PLAIN = (
    _plain(Kind.INTEGER, r"0|-?[1-9]\d{0,14}"),
    _plain(Kind.LONG, r"-?[1-9]\d{15,18}", pa.int64()),
    _Plain(Form(((".", Kind.FLOAT), (",", Kind.INTEGER))), r"-?[1-9]\d{0,2}\.\d{3}"),
    _Plain(Form(((".", Kind.FLOAT),)), r"-?(0|[1-9]\d{0,12})\.\d{1,200}([eE][-+]?\d\d?)?"),
    _plain(Kind.BOOLEAN, "true|false|True|False|TRUE|FALSE"),
    _plain(Kind.DATE, _DAY, pa.date32()),
    _plain(Kind.LOCAL_TIME, _CLOCK, pa.timestamp("us")),
    _plain(Kind.UTC_TIME, rf"{_CLOCK}(Z|\+00:00)", _INSTANT),
    _plain(Kind.OFFSET_TIME, rf"{_CLOCK}[-+](00:[1-5]\d|(0[1-9]|1\d):\d\d)", _INSTANT),
)


class ColumnProfile:
    def __init__(self, target: Target, *, skips_text: bool = False) -> None:
        self.target, self._skips_text = target, skips_text
        self.forms: dict[Form, Example] = {}
        """Each with its first value. Plain text ends the profiling, unless it is skipped."""
        self.is_plain = True
        self.count = self.plain_count = 0
        self._plain = _plain_forms(target, ".")

    def add(self, texts: pa.Array, first_row: int) -> None:
        if any(not form.kinds for form in self.forms):
            return

        def note(form: Form, text: str) -> None:
            if form not in self.forms:
                self.forms[form] = Example(first_row + pc.index(texts, text).as_py(), text)

        # Each distinct text is matched once. They come in the order in which they first occur.
        counted = texts.drop_null().value_counts()
        rest, counts = counted.field(0), counted.field(1)
        self.count += len(texts) - texts.null_count
        # Once 2.5 has been seen, 1.234 need not be declared from it.
        known = [plain for plain in reversed(self._plain) if plain.form in self.forms]
        for plain in dict.fromkeys([*known, *self._plain]):
            if not len(rest):
                return
            mask = pc.match_substring_regex(rest, f"^(?:{plain.pattern})$")
            found = rest if mask.true_count == len(rest) else rest.filter(mask)
            if len(found) and _casts(found, plain.check):
                note(plain.form, found[0].as_py())
                self.plain_count += pc.sum(counts.filter(mask)).as_py()
                if found is rest:
                    return
                rest, counts = rest.filter(others := pc.invert(mask)), counts.filter(others)
        if len(rest) and Kind.LOCAL_TIME in self.target.kinds:
            rest = self._add_nanoseconds(rest, note)
        for text in rest.to_pylist():
            self.is_plain = False
            parsed = self.target.read(text)
            kinds = tuple((convention, kind) for convention, (kind, _) in parsed.readings.items())
            if not kinds and self._skips_text:
                continue
            note(Form(kinds, parsed.ambiguity, parsed.sign, parsed.is_cut), text)
            if not kinds:
                return

    def _add_nanoseconds(self, texts: pa.Array, note: Callable[[Form, str], None]) -> pa.Array:
        """Notes the times that are plain but for their nanoseconds, and returns the other texts."""
        for plain in self._plain:
            if not (plain.check and pa.types.is_timestamp(plain.check)):
                continue
            cut = _without_nanoseconds(texts)
            mask = pc.match_substring_regex(cut, f"^(?:{plain.pattern})$")
            if mask.true_count and _casts(cut.filter(mask), plain.check):
                self.is_plain = False
                found, texts = texts.filter(mask), texts.filter(pc.invert(mask))
                lossy = found.filter(pc.match_substring_regex(found, r"\.\d{6}0*[1-9]"))
                note(plain.form._replace(is_cut=len(lossy) > 0), (lossy or found)[0].as_py())
        return texts


def normalized(texts: pa.Array, target: Target, convention: str) -> pa.Array:
    """Each text in the form that Arrow reads. One that does not parse stays as it is."""

    def plainly(text: str) -> str | None:
        readings = target.read(text).readings
        kind, plain = readings.get(ANY) or readings.get(convention) or (None, text)
        if kind is Kind.WHOLE and target in (INTEGER, WIDE_INTEGER):
            return str(int(Decimal(plain)))
        return None if kind is Kind.NULL else plain

    if Kind.LOCAL_TIME in target.kinds:
        texts = _without_nanoseconds(texts)
    pattern = "|".join(plain.pattern for plain in _plain_forms(target, convention))
    is_odd = pc.invert(pc.match_substring_regex(texts, f"^(?:{pattern})$")).fill_null(False)
    if not is_odd.true_count:
        return texts
    odd = texts.filter(is_odd).dictionary_encode()
    plain = pa.array(map(plainly, odd.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, is_odd, plain.take(odd.indices))


def _without_nanoseconds(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, _NANOSECONDS, r"\1\2")


def _plain_forms(target: Target, convention: str) -> list[_Plain]:
    mark = "," if convention == "," else "."
    return [
        plain
        for plain in _PLAIN
        if plain.form.kinds[0][0] in (ANY, mark) and plain.form.kinds[0][1] in target.kinds
    ]


def _casts(texts: pa.Array, kind: pa.DataType | None) -> bool:
    try:
        return kind is None or texts.cast(kind) is not None
    except pa.ArrowInvalid:
        return False
