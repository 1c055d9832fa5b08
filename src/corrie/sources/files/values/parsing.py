"""Parses one cell's text as a number, a boolean, a time or null, however people write those.

A text may have one value under each convention: `1,234` depends on the decimal mark, and
`03/04/2026` on the order of day and month. This module gives every reading and chooses none. It
loses nothing but nanoseconds, and says when it does. So `00501` is not a number.
"""

from __future__ import annotations

import math
import re
import unicodedata
from datetime import datetime
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    NULL = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    """Of up to 15 digits, which a double holds too."""
    LONG = auto()
    HUGE = auto()
    WHOLE = auto()
    """Written as a float, as `12.0` is."""
    FLOAT = auto()
    DATE = auto()
    LOCAL_TIME = auto()
    UTC_TIME = auto()
    OFFSET_TIME = auto()


class Ambiguity(Enum):
    """Whether a text that parses as a value might really be just text."""

    NONE = auto()
    NEEDS_EVIDENCE = auto()
    """It is a value only if others in its column are: `NO`, `555 123 456`, `192.168.100.200`."""
    NEEDS_TYPE = auto()
    """It is a value only if its field's type says so: `+4412345`, `12E3`, `Y`, `1/2/10`."""


class Interpretation(NamedTuple):
    readings: dict[str, tuple[Kind, str]]
    """For each convention, the kind and the standard spelling. Plain text has no reading."""
    ambiguity: Ambiguity = Ambiguity.NONE
    sign: str = ""
    """A currency symbol; or for `yes` and `no`, which of the two it is."""
    is_cut: bool = False
    """Whether it is a time whose nanoseconds the readings lack."""


ANY = ""
"""The convention of a text that all conventions read alike."""
TEXT = Interpretation({})
NULL_WORDS = frozenset(["", "na", "n/a", "n.a.", "#n/a", "null", "none", "nil", "\\n", "-", "--"])

_BOOLEANS = {
    Ambiguity.NONE: ("true wahr vrai verdadero", "false falsch faux falso"),
    Ambiguity.NEEDS_EVIDENCE: ("yes", "no"),
    Ambiguity.NEEDS_TYPE: ("y t on ja oui 1 1.0", "n f off nein non 0 0.0"),
}
_BOOLEAN_WORDS = {
    word: Interpretation(
        {ANY: (Kind.BOOLEAN, plain)},
        ambiguity,
        plain if ambiguity is Ambiguity.NEEDS_EVIDENCE else "",
    )
    for ambiguity, both in _BOOLEANS.items()
    for plain, words in zip(("true", "false"), both, strict=True)
    for word in words.split()
}
_PUNCTUATION = str.maketrans("\u2212\u2013\u2014\u2019\xa0\u202f\u2009", "---''''")
_NUMBER = re.compile(
    r"(?P<before>[-+($€£¥₹ ']*)(?P<digits>[\d.,](?:[\d.,' ]*[\d])?)"
    r"(?P<exponent>[eE][-+]?\d{1,3})?(?P<after>[-)$€£¥₹ ']*)",
    re.ASCII,
)
_DIGITS = {
    mark: re.compile(
        rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(?:\2\d{{3}})*"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}}|)(?:[{mark}](\d+))?"
    )
    for mark, other in (".,", ",.")
}
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelt: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelt in (name, name[:3], name[:4])
}
_TIME = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(\. |[-/. ])(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:\2|,? )(\d{1,4})"
    r"(?:(?:[t:]|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})0*)?)? ?([ap]m)?"
    r" ?(z|utc|gmt|[-+](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?",
    re.ASCII,
)


def anything(text: str) -> Interpretation:
    for read in (number, time):
        if (parsed := read(text)).readings:
            return parsed
    return boolean(text)


def boolean(text: str) -> Interpretation:
    return _BOOLEAN_WORDS.get(word := _folded(text).lower()) or _null_or_text(word)


def number(text: str) -> Interpretation:
    text = _folded(text)
    if re.fullmatch(r"nan|[-+]?inf(inity)?", text.lower()):
        return Interpretation({ANY: (Kind.FLOAT, str(float(text)))}, Ambiguity.NEEDS_EVIDENCE)
    if not (match := _NUMBER.fullmatch(text)):
        return _null_or_text(text)
    before, digits, exponent, after = match.groups("")
    around = re.sub("[ ']", "", f"{before}0{after}")
    signs, currency = re.sub("[^-+()0]", "", around), re.sub("[-+()0]", "", around)
    if signs not in ("0", "+0", "-0", "0-", "(0)") or len(currency) > 1:
        return TEXT
    readings = {}
    for mark, pattern in _DIGITS.items():
        if (parts := pattern.fullmatch(digits)) and mark not in parts[1]:
            whole = re.sub(r"\D", "", parts[1]) or "0"
            plain = "-" * (signs not in ("0", "+0")) + whole + (f".{parts[3]}" if parts[3] else "")
            readings[mark] = _number_kind(plain + exponent), plain + exponent
    if len(readings) == 2 and readings["."] == readings[","]:
        readings = {ANY: readings["."]}
    is_code = exponent and not re.search(r"[.,]|^\d[eE][-+]", digits + exponent)
    if is_code or signs == "+0" or ("'" in before + after and not currency):
        return Interpretation(readings, Ambiguity.NEEDS_TYPE, currency)
    is_odd = signs in ("0-", "(0)") or re.fullmatch(r"\d+( \d+)+|\d+(\.\d+){2,}", digits)
    return Interpretation(
        readings, Ambiguity.NEEDS_EVIDENCE if is_odd else Ambiguity.NONE, currency
    )


def loses_digits(plain: str) -> bool:
    """Whether a double would change a long id or amount, or make a number zero or infinite.

    Other numbers are measurements, whose last digits are expected to be rounded.
    """
    value = float(plain)
    if value == 0 or math.isinf(value):
        return bool(re.match(r"[-0.]*[1-9]", plain))
    whole, _, fraction = plain.lstrip("-").partition(".")
    if len(whole) < 14 or not (whole + fraction).isdigit():
        return False
    fraction = fraction.rstrip("0")
    return Decimal(plain) not in (Decimal(repr(value)), Decimal(f"{value:.{len(fraction)}f}"))


def _number_kind(plain: str) -> Kind:
    if (digits := plain.lstrip("-")).isdigit():
        if len(digits) <= 15:
            return Kind.INTEGER
        return Kind.LONG if len(digits) < 20 and -(2**63) <= int(plain) < 2**63 else Kind.HUGE
    value = float(plain)
    if loses_digits(plain) or (abs(value) >= 1e16 and "e" not in plain.lower()):
        return Kind.HUGE
    # A spreadsheet shows a long id as 1.23457E+11, and saves it so.
    limit = 1e11 if "e" in plain.lower() else 1e15
    return Kind.WHOLE if abs(value) < limit and Decimal(plain) == int(value) else Kind.FLOAT


def time(text: str) -> Interpretation:
    text = _folded(text).lower().replace("'", " ")
    if not (match := _TIME.fullmatch(text)):
        return _null_or_text(text)
    first, mark, second, third, *clock = match.groups("")
    if len(first) == 4 and first.isdigit():
        days = {ANY: (first, second, third)}
    elif len(third) not in (2, 4):
        return TEXT
    elif first.isalpha() or second.isalpha():
        days = {ANY: (third, first, second) if first.isalpha() else (third, second, first)}
    else:
        days = {"dmy": (third, second, first), "mdy": (third, first, second)}
        if "." in mark:  # Nobody who writes dots puts the month first.
            days = {ANY: days["dmy"]}
    readings = {order: found for order, day in days.items() if (found := _moment(day, clock))}
    if len(readings) == 2 and readings["dmy"] == readings["mdy"]:
        readings = {ANY: readings["dmy"]}
    is_short = len(next(iter(days.values()))[0]) == 2 and not clock[0]
    # 2024.1.15 is as likely a release, and 12 10 2024 three numbers.
    is_odd = mark == " " or (mark == "." and len(first) == 4)
    is_code = (is_short or is_odd) and not (first.isalpha() or second.isalpha())
    ambiguity = Ambiguity.NEEDS_TYPE if is_code else Ambiguity.NONE
    return Interpretation(readings, ambiguity, is_cut=bool(clock[3][6:].strip("0")))


def _moment(day: tuple[str, str, str], clock: list[str]) -> tuple[Kind, str] | None:
    hour, minute, second, fraction, half, zone = clock
    try:
        year, month, date = int(day[0]), int(_MONTH_NUMBERS.get(day[1], day[1])), int(day[2])
        year += 0 if len(day[0]) == 4 else 2000 if year < 69 else 1900
        hours = int(hour or 0)
        if half:
            hours = [12, *range(1, 12)].index(hours) + 12 * (half == "pm")
        micros = int(fraction[:6].ljust(6, "0"))
        moment = datetime(year, month, date, hours, int(minute or 0), int(second or 0), micros)
    except ValueError:
        return None
    if not hour:
        return Kind.DATE, moment.date().isoformat()
    if not zone:
        return Kind.LOCAL_TIME, moment.isoformat()
    if not zone.strip("+-0:") or zone.isalpha():
        return Kind.UTC_TIME, moment.isoformat() + "Z"
    return Kind.OFFSET_TIME, f"{moment.isoformat()}{zone[:3]}:{zone[3:].lstrip(':') or '00'}"


def _null_or_text(text: str) -> Interpretation:
    return Interpretation({ANY: (Kind.NULL, "")}) if text.lower() in NULL_WORDS else TEXT


def _folded(text: str) -> str:
    """Typographic dashes and full-width digits become plain, and narrow spaces an apostrophe."""
    text = text.strip()
    if text.isascii():
        return text
    wide = (unicodedata.normalize("NFKC", it) if it >= "\uff00" else it for it in text)
    return "".join(wide).translate(_PUNCTUATION)
