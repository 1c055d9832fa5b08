"""The forms that a column of text takes, over all of its values, and its values spelt plainly.

Arrow matches the plain forms a batch at a time. Python sees only the rest, each distinct text once.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corrie.sources.files import spelling
from corrie.sources.files.spelling import ANY, Doubt, Kind, Meaning


class Form(NamedTuple):
    """A meaning without its value."""

    kinds: tuple[tuple[str, Kind], ...]
    doubt: Doubt = Doubt.NONE
    sign: str = ""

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
    read: Callable[[str], Meaning]
    kinds: Collection[Kind]


_EXACT = (Kind.INTEGER, Kind.LONG, Kind.WHOLE)
_TIMES = (Kind.DATE, Kind.LOCAL_TIME, Kind.UTC_TIME, Kind.OFFSET_TIME)
ANYTHING = Target("anything", spelling.anything, tuple(Kind))
BOOLEAN = Target("true or false", spelling.boolean, [Kind.BOOLEAN])
INTEGER = Target("a 64-bit integer without leading zeros", spelling.number, _EXACT)
FLOAT = Target(
    "a number that a double holds", spelling.number, [Kind.INTEGER, Kind.WHOLE, Kind.FLOAT]
)
DECIMAL = Target("a number", spelling.number, [*_EXACT, Kind.FLOAT, Kind.HUGE])
DATE = Target("a date such as 2024-01-31", spelling.time, _TIMES[:2])
TIME = Target("a time such as 2024-01-31T12:00:00", spelling.time, _TIMES)
NULL = Form(((ANY, Kind.NULL),))


class _Plain(NamedTuple):
    form: Form
    pattern: str
    check: pa.DataType | None = None
    """The right look is not enough: 30 February, or an integer beyond 64 bits."""


def _plain(kind: Kind, pattern: str, check: pa.DataType | None = None) -> _Plain:
    return _Plain(Form(((ANY, kind),)), pattern, check)


_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_CLOCK = rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?"
_INSTANT = pa.timestamp("us", "UTC")
_PLAIN = (
    _plain(Kind.INTEGER, r"0|-?[1-9]\d{0,14}"),
    _plain(Kind.LONG, r"-?[1-9]\d{15,18}", pa.int64()),
    _Plain(Form(((".", Kind.FLOAT), (",", Kind.INTEGER))), r"-?[1-9]\d{0,2}\.\d{3}"),
    _Plain(Form(((".", Kind.FLOAT),)), r"-?(0|[1-9]\d{0,15})\.\d+([eE][-+]?\d\d?)?"),
    _plain(Kind.BOOLEAN, "true|false|True|False|TRUE|FALSE"),
    _plain(Kind.DATE, _DAY, pa.date32()),
    _plain(Kind.LOCAL_TIME, _CLOCK, pa.timestamp("us")),
    _plain(Kind.UTC_TIME, rf"{_CLOCK}(Z|\+00:00)", _INSTANT),
    _plain(Kind.OFFSET_TIME, rf"{_CLOCK}[-+](00:[1-5]\d|(0[1-9]|1\d):\d\d)", _INSTANT),
)


class Survey:
    def __init__(self, target: Target, *, skips_text: bool = False) -> None:
        self.target, self._skips_text = target, skips_text
        self.forms: dict[Form, Example] = {}
        """Each with its first value. Mere text ends the survey, unless it is skipped."""
        self.is_plain = True
        self.count = self.plain_count = 0
        self._plain = _plain_forms(target, ".")

    def add(self, texts: pa.Array, first_row: int) -> None:
        if any(not form.kinds for form in self.forms):
            return

        def note(form: Form, text: str) -> None:
            if form not in self.forms:
                self.forms[form] = Example(first_row + pc.index(texts, text).as_py(), text)

        rest = texts.drop_null()
        self.count += len(rest)
        # Once 2.5 has been seen, 1.234 need not be told from it.
        known = [plain for plain in reversed(self._plain) if plain.form in self.forms]
        for plain in dict.fromkeys([*known, *self._plain]):
            if not len(rest):
                return
            mask = pc.match_substring_regex(rest, f"^(?:{plain.pattern})$")
            found = rest if mask.true_count == len(rest) else rest.filter(mask)
            if len(found) and _casts(found, plain.check):
                note(plain.form, found[0].as_py())
                self.plain_count += len(found)
                rest = rest[:0] if found is rest else rest.filter(pc.invert(mask))
        for text in rest.unique().to_pylist():
            self.is_plain = False
            meaning = self.target.read(text)
            kinds = tuple((convention, kind) for convention, (kind, _) in meaning.readings.items())
            if not kinds and self._skips_text:
                continue
            note(Form(kinds, meaning.doubt, meaning.sign), text)
            if not kinds:
                return


def respelt(texts: pa.Array, target: Target, convention: str) -> pa.Array:
    """Each text as Arrow and the producer read it. One that means nothing stays as it is."""

    def plainly(text: str) -> str | None:
        readings = target.read(text).readings
        kind, plain = readings.get(ANY) or readings.get(convention) or (None, text)
        if kind is Kind.WHOLE and target is INTEGER:
            return str(int(Decimal(plain)))
        return None if kind is Kind.NULL else plain

    pattern = "|".join(plain.pattern for plain in _plain_forms(target, convention))
    is_odd = pc.invert(pc.match_substring_regex(texts, f"^(?:{pattern})$")).fill_null(False)
    if not is_odd.true_count:
        return texts
    odd = texts.filter(is_odd).dictionary_encode()
    plain = pa.array(map(plainly, odd.dictionary.to_pylist()), texts.type)
    return pc.replace_with_mask(texts, is_odd, plain.take(odd.indices))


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
