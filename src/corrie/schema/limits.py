"""How large a schema or a value may be. Anything larger is refused before work is spent on it."""

MAX_DEPTH = 100
"""Types nested in one another, which also bounds the steps of a key path."""

MAX_NESTING = 500
"""Records and collections nested in one another, where a type contains itself. Also of JSON."""

MAX_STORED_DEPTH = 2500
"""References that a walk over stored records follows. Only a cycle, or Java's data, is deeper."""

MAX_FIELDS = 32_767
"""Fields of one type: a blob counts them in a signed 16-bit number."""

MAX_NAME_CHARS = 10_000
"""Characters of a name or a path. At six bytes each they still fit a blob's 16-bit count."""

MAX_TEXT_CHARS = 4 << 20
"""Characters of schema text."""

# Where a type is inferred from dicts or JSON:

MAP_KEYS = 100
"""With more distinct keys than this, an object is a map if its values are of one kind."""

MAX_RECORD_KEYS = 1000
"""With more than this, it is a map in any case, since each key would cost memory in each row."""

MAX_TYPED_DEPTH = 12
"""Objects and lists inside one another, in a new field. Those below them are JSON."""
