"""How many calls a sampled span stands for, by the threshold in its `tracestate`.

A sampler that keeps the traces whose 56 random bits reach a threshold writes that threshold as
`ot=th:` and hexadecimal digits, without the zeros at their end.
"""

from __future__ import annotations

import re

_DIGITS = 14
_OUTCOMES = 1 << 4 * _DIGITS
_THRESHOLD = re.compile(r"(?:^|,)[ \t]*ot=(?:[^,;]*;)*?th:([0-9a-f]{1,14})(?:;|[ \t]*(?:,|\Z))")


def adjusted_count(trace_state: str) -> float:
    """It is 1 if there is no valid threshold."""
    if not trace_state or not (match := _THRESHOLD.search(trace_state)):
        return 1.0
    return _OUTCOMES / (_OUTCOMES - int(match[1].ljust(_DIGITS, "0"), 16))
