"""Which encoding a text has, where the user has not said. chardet decides."""

from __future__ import annotations

import codecs
from collections.abc import Iterable

from corrie.errors import DataError

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_CODE_PAGES = (
    *("cp1252", "cp1250", "cp1254", "mac_roman"),
    *("cp1251", "cp1253", "cp932", "gb18030", "cp949", "big5"),
)
_SAMPLE_LINES = 2000


def wide_encoding(front: bytes) -> str | None:
    """UTF-16 or UTF-32, which must be decoded before the text can be split into lines."""
    return _detect(front, _WIDE) if b"\0" in front else None


def code_page(blocks: Iterable[bytes]) -> str:
    """The encoding of blocks of whole lines, which are not all UTF-8."""
    numbered = enumerate((line for block in blocks for line in block.splitlines()), 1)
    sample: dict[int, bytes] = {}
    utf8_count = 0
    for number, line in numbered:
        if not is_utf8(line):
            sample[number] = line
            if len(sample) == _SAMPLE_LINES:
                break
        elif not line.isascii():
            utf8_count += 1
    # A few lines may be valid UTF-8 by chance. More mean that no one encoding reads the file.
    is_mixed = utf8_count > len(sample) / 20
    if is_mixed or (encoding := _detect(b"\n".join(sample.values()), _CODE_PAGES)) is None:
        raise DataError(
            f"line {min(sample, default=1):,} is not UTF-8, and no other encoding fits the whole "
            "file; name its encoding with --encoding, or save it as UTF-8"
        )
    return encoding


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeError:
        return False


def _detect(sample: bytes, candidates: Iterable[str]) -> str | None:
    import chardet  # Slow to import, and most files are UTF-8.

    found = chardet.detect(sample, include_encodings=candidates, no_match_encoding=None)["encoding"]
    return None if found is None else codecs.lookup(found).name
