"""The form of corrie's small files and tags: one line of JSON, with its format under "corrie".

Readers ignore keys that they do not know, so adding one needs no new format. The number goes up
only when an older corrie would misread the document.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, TypeVar

FORMAT = 1

T = TypeVar("T")


def encode(fields: Mapping[str, object]) -> str:
    return json.dumps({"corrie": FORMAT, **fields}, separators=(",", ":"))


def decode(text: str | bytes) -> dict[str, Any]:
    """The document's fields. Raises `ValueError`, saying why, if they cannot be trusted."""
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(fields, dict) or "corrie" not in fields:
        raise ValueError("corrie did not write it")
    if fields["corrie"] != FORMAT:
        raise ValueError(f"it has format {fields['corrie']!r}, which needs a newer corrie")
    return fields


def required(fields: Mapping[str, Any], key: str, kind: type[T]) -> T:
    value = fields.get(key)
    if type(value) is not kind:
        raise ValueError(f"its {key!r} is {value!r}")
    return value


def optional(fields: Mapping[str, Any], key: str, kind: type[T]) -> T | None:
    return None if fields.get(key) is None else required(fields, key, kind)
