"""Parses texts that should each be one JSON value. A bad text rejects only itself."""

from __future__ import annotations

import codecs
import json
from typing import Any

from corrie.stream.model.partials import Chunk, Reject


def json_events(texts: list[bytes], origin: str, noun: str = "line") -> Chunk:
    bad_lines: list[tuple[str, str]] = []
    events = _values(texts, bad_lines)
    unreadable = [Reject(f"the {noun} is not JSON: {why}", text, origin) for why, text in bad_lines]
    return Chunk(events, None, unreadable, origin)


def _values(texts: list[bytes], bad_lines: list[tuple[str, str]]) -> list[Any]:
    """Parses all texts in one call. If that fails, it bisects to find the bad ones."""
    # Each text gets its own brackets, so that two broken ones cannot join into valid JSON.
    text = b"[[" + b"],\n[".join(texts) + b"]]"
    try:
        lists = json.loads(text.decode())
        if len(lists) == len(texts):
            return [event for (event,) in lists]
        cause = "it is not one value"
    except (ValueError, TypeError, RecursionError) as error:
        cause = getattr(error, "msg", None) or getattr(error, "reason", "it is not one value")
    if len(texts) > 1:
        return _values(texts[: len(texts) // 2], bad_lines) + _values(
            texts[len(texts) // 2 :], bad_lines
        )
    if texts and texts[0].startswith(codecs.BOM_UTF8):
        return _values([line for line in [texts[0][3:]] if line], bad_lines)
    if texts:
        bad_lines.append((cause, texts[0][:2000].decode(errors="backslashreplace")))
    return []
