"""Which encoding a text has.

A byte order mark tells, and so do the zeros of UTF-16. What is not UTF-8 is taken for a code page
only if its words are then spelt with the letters of some language, and Western ones come first.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from corrie.errors import DataError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WESTERN = "àâæçéèêëîïôœùûü äöüßé áéíñóúüç áâãàçéêíóôõúü àèéìòù åäöé æøåé"
_ALPHABETS = (
    ("cp1252", _WESTERN),
    ("cp1252", _WESTERN + " áðéíóúýþæö"),
    ("cp1250", "áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž ąćęłńóśźż áéíóöőúüű čćđšž ăâîşţ"),
    ("cp1254", "çğ\u0131İöşüâî"),
    ("mac_roman", _WESTERN),
)
_OTHERS = ("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gbk", "cp949", "big5")
_SIGNS = "\xa0€£¥¢°§©®™±²³µ·\xd7÷«»¿¡ºª¼½¾\u2013—\u2019“”„…•\xb4"
_JOINERS = "\xa0\u2013—\u2019…·\xb4\xd7°"
_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*+")
_MOST_WORDS = 2000


def wide_encoding(front: bytes) -> str | None:
    """UTF-16 or UTF-32, in which not even a line's end is the usual byte."""
    for mark, encoding in _MARKS.items():
        if front.startswith(mark):
            return encoding
    even, odd = front[0:400:2].count(0), front[1:400:2].count(0)
    if max(even, odd) > max(len(front[:400]) / 4, 8 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def is_utf8(lines: bytes) -> bool:
    with suppress(UnicodeError):
        return lines.isascii() or bool(lines.decode())
    return False


def code_page(blocks: Iterable[bytes]) -> str:
    """The encoding of blocks of whole lines, which are not all UTF-8."""
    words: dict[bytes, int] = {}
    first = 1
    for block in blocks:
        lines = block.splitlines()
        for number, line in enumerate(lines, first):
            for word in () if line.isascii() else _WORD.findall(line):
                if len(words) < _MOST_WORDS or not is_utf8(word):
                    words.setdefault(word, number)
        first += len(lines)
        if len(words) > _MOST_WORDS and not all(map(is_utf8, words)):
            break
    odd = [word for word in words if not is_utf8(word)]
    readings: dict[tuple[str, ...], str] = {}
    # Where many words are sound UTF-8, two encodings were mixed, and neither reads it all.
    for encoding, alphabets in _ALPHABETS if len(odd) >= 0.99 * len(words) else ():
        texts = tuple(word.decode(encoding, "replace") for word in words)
        if sum(not _is_spelt(text, alphabets) for text in texts) <= len(texts) // 50:
            if (encoding, alphabets) == _ALPHABETS[0]:
                return encoding
            readings.setdefault(texts, encoding)
    if len(readings) == 1:
        return readings.popitem()[1]
    shown: dict[str, str] = {}
    for encoding in readings.values() or _OTHERS:
        with suppress(UnicodeError):
            shown.setdefault(odd[0].decode(encoding)[:20], encoding)
    choices = ", ".join(f"{text!r} in {encoding}" for text, encoding in shown.items())
    raise DataError(
        f"line {words[odd[0]]:,} is not UTF-8, and has {choices or odd[0][:20]!s}; "
        "name the file's encoding with --encoding, or save it as UTF-8"
    )


def _is_spelt(word: str, alphabets: str) -> bool:
    parts = re.split(f"[{_JOINERS}]", word.lstrip(_SIGNS + "\u2018"))
    return all(_is_word(part.strip(_SIGNS), alphabets) for part in parts)


def _is_word(word: str, alphabets: str) -> bool:
    letters = [letter for letter in word if not letter.isascii()]
    has_inner_capital = any(
        one.islower() and other.isupper() and not other.isascii() for one, other in pairwise(word)
    )
    if has_inner_capital or re.search(r"[^\0-\x7f]{4}|^[^\0-\x7f]{2,}$", word):
        return False
    return any(set(letters) <= set(it + it.upper()) for it in alphabets.split())
