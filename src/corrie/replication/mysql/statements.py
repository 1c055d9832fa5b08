"""What a statement in the binlog may have done to tables.

A wrong yes costs a copy, and a wrong no serves stale rows. So DDL on a table is harmless only if it
plainly is, and rows that were written by a statement may be in any table, by a trigger or a view.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

from corrie.replication.mysql.catalog import Name
from corrie.replication.positions.mysql import TABLE

_TOKEN = re.compile(
    r"/\*M?!\d*|/\*.*?\*/|(?:--(?=\s)|#)[^\n]*"  # What the first kind of comment holds is run.
    r"""|(?P<quoted>`(?:[^`]|``)*+`|"(?:[^"]|"")*+")|(?P<text>'(?:[^'\\]|\\.|'')*+')"""
    r"|(?P<word>[\w$\x80-\U0010ffff]+|[.,()])",
    re.DOTALL,
)
_DOUBTFUL_QUOTE = re.compile(r"""\\['"]""")
"""Whether it ends a text depends on the session's `sql_mode`."""
_DDL = {"ALTER", "CREATE", "DROP", "RENAME", "REPAIR", "TRUNCATE"}
_BEFORE_OBJECT = {"OR", "REPLACE", "ONLINE", "IGNORE", "NO_WRITE_TO_BINLOG", "LOCAL"}
_BEFORE_NAME = {"IF", "NOT", "EXISTS"}
_BEFORE_TARGET = {"INSERT", "REPLACE", "UPDATE", "DELETE", "IGNORE", "INTO", "FROM"}
_INDEXES = ("INDEX", "KEY", "FULLTEXT", "SPATIAL")
_HARMLESS_CLAUSE = re.compile(
    rf"(ADD|DROP|RENAME) ({'|'.join(_INDEXES)})\b|(DISABLE|ENABLE) KEYS"
    r"|ADD (CONSTRAINT (\S+ )?)?(UNIQUE|CHECK|FOREIGN KEY(?!.* (CASCADE|NULL)\b))\b"
    r"|(ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT) \S+$|FORCE$|ENGINE INNODB$"
    r"|ALTER (COLUMN )?\S+ (SET|DROP) DEFAULT\b"
)
_NO_COLUMNS = {*_INDEXES, "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "TO", "AS"}


class _Token(NamedTuple):
    word: str
    """In capitals. It is ? for what is in quotes."""
    name: str | None


class Effect(NamedTuple):
    tables: frozenset[Name] = frozenset()
    """In small letters. The table is empty if it stands for all those of its database."""
    is_ddl: bool = False
    spares_existing: bool = False
    """CREATE TABLE IF NOT EXISTS, which MySQL logs even if it does nothing."""
    is_unbounded: bool = False
    """Any table may have changed."""
    is_garbled: bool = False
    """It was not in UTF-8, so it may name any table whose name is not ASCII."""
    columns: dict[str, str | None] = {}  # noqa: RUF012
    """For ALTER TABLE, the new name of each column, or `None` if it was dropped."""
    altered: Name | None = None
    """The table of those columns."""

    def touches(self, name: Name) -> bool:
        if self.is_unbounded or (self.is_garbled and not str(name).isascii()):
            return True
        name = name.folded()
        return name in self.tables or name._replace(table="") in self.tables


def effect_of(text: str, database: str, *, is_in_transaction: bool) -> Effect:
    tokens = list(_tokens(text))
    if [it.word for it in tokens[:2]] == ["SET", "STATEMENT"]:
        tokens = list(dropwhile(lambda it: it.word != "FOR", tokens))[1:]
    verb = tokens[0].word if tokens else ""
    if verb in _DDL:
        is_doubtful = bool(_DOUBTFUL_QUOTE.search(text))
        effect = _effect_of_ddl(verb, tokens[1:], database, has_doubtful_quotes=is_doubtful)
        return effect._replace(is_ddl=True, is_garbled="\\x" in text and bool(effect.tables))
    if not is_in_transaction:
        return Effect()  # GRANT, FLUSH, ANALYZE and so on.
    target = next(_names(_without(_BEFORE_TARGET, tokens), database), None)
    # Hosted servers write their heartbeats to the system's database, as statements.
    if target is not None and (target.database == "mysql" or target.table == TABLE):
        return Effect(frozenset([target]))
    return Effect(is_unbounded=True)


def _effect_of_ddl(
    verb: str, tokens: list[_Token], database: str, *, has_doubtful_quotes: bool
) -> Effect:
    if verb == "TRUNCATE":
        return Effect(frozenset(_names(tokens, database)))
    ignores_errors = any(it.word == "IGNORE" for it in tokens[:2])
    tokens = _without(_BEFORE_OBJECT, tokens)
    kind, rest = tokens[0].word if tokens else "", _without(_BEFORE_NAME, tokens[1:])
    if kind in ("DATABASE", "SCHEMA") and verb != "ALTER":
        return Effect(frozenset(Name(str(it.name).lower(), "") for it in rest[:1]))
    if kind == "INDEX" and verb == "DROP" and str(rest[0].name).upper() == "PRIMARY":
        return Effect(frozenset(_names(rest, database)))
    if kind not in ("TABLE", "TABLES"):
        return Effect()
    names = list(_names(rest, database))
    if verb == "CREATE":
        return Effect(frozenset(names[:1]), spares_existing=tokens[1].word == "IF")
    if verb != "ALTER":
        return Effect(frozenset(names))
    rest = rest[3 if rest[1:2] == [_Token(".", None)] else 1 :]
    if rest and rest[0].word in ("WAIT", "NOWAIT"):
        rest = rest[2 if rest[0].word == "WAIT" else 1 :]
    clauses = list(_clauses(rest))
    spelt = [" ".join(it.word for it in clause) for clause in clauses]
    names_key = any(str(it.name).upper() == "PRIMARY" for it in rest)
    is_doubtful = ignores_errors or has_doubtful_quotes or names_key
    if not is_doubtful and all(map(_HARMLESS_CLAUSE.match, spelt)):
        return Effect()
    moves_rows = any(it.word in ("RENAME", "EXCHANGE", "CONVERT") for it in rest)
    columns = dict(filter(None, map(_change_of_column, clauses)))
    return Effect(frozenset(names if moves_rows else names[:1]), columns=columns, altered=names[0])


def _change_of_column(clause: list[_Token]) -> tuple[str, str | None] | None:
    if len(clause) < 2 or clause[1].word in _NO_COLUMNS:
        return None
    names = [str(it.name) for it in _without({"COLUMN", *_BEFORE_NAME}, clause[1:])]
    if clause[0].word == "DROP" and names:
        return names[0].lower(), None
    if clause[0].word == "CHANGE" and names[1:]:
        return names[0].lower(), names[1]
    if clause[0].word == "RENAME" and clause[1].word == "COLUMN" and names[2:]:
        return names[0].lower(), names[2]
    return None


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        if quoted := found["quoted"]:
            yield _Token("?", quoted[1:-1].replace(quoted[0] * 2, quoted[0]))
        elif found["text"]:
            yield _Token("?", None)
        elif word := found["word"]:
            yield _Token(word.upper(), None if word in ".,()" else word)


def _without(words: set[str], tokens: list[_Token]) -> list[_Token]:
    """From the first token that is none of these."""
    return list(dropwhile(lambda it: it.word in words, tokens))


def _names(tokens: Sequence[_Token], database: str) -> Iterator[Name]:
    """All that could be names of tables."""
    edge = _Token("", None)
    padded = [edge, edge, *tokens, edge]
    for outer, dot, token, after in zip(padded, padded[1:], padded[2:], padded[3:], strict=False):
        if token.name is not None and after.word != ".":
            qualifier = outer.name if dot.word == "." else None
            yield Name(qualifier or database, token.name).folded()


def _clauses(tokens: list[_Token]) -> Iterator[list[_Token]]:
    clause: list[_Token] = []
    depth = 0
    for token in tokens:
        depth += {"(": 1, ")": -1}.get(token.word, 0)
        if token.word == "," and not depth:
            yield clause
            clause = []
        else:
            clause.append(token)
    yield clause
