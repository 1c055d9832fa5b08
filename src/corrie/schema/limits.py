"""How large a schema may be. Anything larger is refused before work is spent on it."""

MAX_DEPTH = 100
"""Types nested in one another, which also bounds the steps of a key path."""

MAX_FIELDS = 32_767
"""Fields of one type: a blob counts them in a signed 16-bit number."""

MAX_NAME_CHARS = 10_000
"""Characters of a name or a path. At six bytes each they still fit a blob's 16-bit count."""

MAX_TEXT_CHARS = 4 << 20
"""Characters of schema text."""
