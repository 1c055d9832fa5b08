"""How text becomes the terms of an ordered index."""

from __future__ import annotations

import unicodedata
from itertools import groupby

from corrie.schema.value_types import is_text_class


def text_terms(text: str, folds: bool, splits: bool) -> list[bytes]:
    """UTF-8, which sorts by code point as `str` does: the whole text, or each of its words."""
    if folds:
        text = text.casefold()
    pieces = [text]
    if splits:
        pieces = ["".join(run) for is_word, run in groupby(text, _is_in_word) if is_word]
    return [piece.encode("utf-8", "surrogatepass") for piece in pieces]


def is_text_object(value: object) -> bool:
    """Whether it is stored as its text, as a path or a URL is."""
    cls: type = type(value)
    return is_text_class(cls)


def _is_in_word(character: str) -> bool:
    # Marks belong to their word: many scripts write vowels with them.
    return character.isalnum() or unicodedata.category(character)[0] == "M"
