"""Whether an SQL statement may write.

A wrong yes costs one tiny commit, and a wrong no shows a stale page. So a statement reads only if
it plainly does: any function that is not listed here might write.
"""

from __future__ import annotations

import re
from functools import lru_cache

_LONGEST_CACHED = 10_000

_NOISE = re.compile(
    r"""(?P<name>"(?:[^"]|"")*"|`[^`]*`)|\be'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"""
    r"|\$(?P<tag>[a-z_]*)\$.*?\$(?P=tag)\$|%\(\w+\)s|\bfor\s+(?:no\s+key\s+)?update\b",
    re.DOTALL,
)
_MYSQL_NOISE = re.compile(r"""/\*M?!|\\['"]""")
"""In MySQL, such a comment is run, and such a quote does not end its text."""
_START = re.compile(
    r"[\s(]*(select|with|values|table|show|set|reset|begin|start|savepoint|release|rollback"
    r"|fetch|close|$)\b"
)
_WRITING = re.compile(r"\b(insert|update|delete|merge|into)\b|;\s*\S")
_CALL = re.compile(r"([\w$]+)\s*\(")
_HARMLESS = frozenset(
    """
    all and any array as between by case cast distinct else except exists filter from group having
    ilike in intersect join lateral like limit materialized not offset on or over row select some
    then union using values when where with zone
    char decimal numeric timestamp varchar
    abs array_agg array_length avg bool_and bool_or btrim ceil ceiling coalesce concat concat_ws
    count current_schema date_part date_trunc dense_rank extract floor generate_series greatest
    json_agg json_build_object jsonb_agg jsonb_build_object jsonb_extract_path lag lead least left
    length lower ltrim max min mod now nullif plainto_tsquery position power random rank replace
    right round row_number rtrim set_config similarity sqrt statement_timestamp string_agg strpos
    substr substring sum timezone to_char to_jsonb to_tsquery to_tsvector trim ts_rank unaccent
    unnest upper version websearch_to_tsquery
    binary char_length convert_tz database date date_format if ifnull json_contains json_extract
    json_unquote rand regexp_like
    """.split()  # noqa: SIM905
)


def may_write(statement: object) -> bool:
    if not isinstance(statement, str):
        return True
    return (_judge if len(statement) > _LONGEST_CACHED else _judge_once)(statement)


def _judge(statement: str) -> bool:
    if _MYSQL_NOISE.search(statement):
        return True
    bare = _NOISE.sub(lambda it: " quoted" if it["name"] else " ", statement.lower())
    if not _START.match(bare) or _WRITING.search(bare):
        return True
    return not _HARMLESS.issuperset(_CALL.findall(bare))


_judge_once = lru_cache(maxsize=2048)(_judge)
