"""Finding "Zürich" by "zurich", in an index that keeps accents."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache

_LETTERS = (*range(0xC0, 0x250), *range(0x370, 0x500), *range(0x1E00, 0x2000))
"""Latin, Greek and Cyrillic."""
_MARKS = re.compile("[\u0300-\u036f]")
_COMMON_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0323\u0327\u0328"


def spellings(word: str, starts_a_word: Callable[[str], bool]) -> list[str]:
    """The starts of stored words that differ from `word` only in their accents.

    It goes a letter at a time and drops each dead end at once, so it never tries every combination.
    """
    found = [""]
    for letter in map(_base_of, _MARKS.sub("", word)):
        choices = [letter, *_accented().get(letter, ())]
        found = [it + choice for it in found for choice in choices if starts_a_word(it + choice)]
        for start in found:  # It grows, since an accent may be stored as a character of its own.
            found += [start + mark for mark in _COMMON_MARKS if starts_a_word(start + mark)]
    return [it for it in found if it and not _MARKS.match(it[-1])] or [word]


@cache
def _accented() -> dict[str, list[str]]:
    by_base = defaultdict(list)
    for letter in map(chr, _LETTERS):
        if letter == letter.casefold() and (base := _base_of(letter)) != letter:
            by_base[base].append(letter)
    return dict(by_base)


def _base_of(letter: str) -> str:
    """By its name, as "ø" and "ł" do not decompose."""
    name = unicodedata.name(letter, "")
    if ord(letter) not in _LETTERS or " LETTER " not in name:
        return letter
    try:
        return unicodedata.lookup(name.partition(" WITH ")[0].replace("DOTLESS ", ""))
    except KeyError:
        return letter
