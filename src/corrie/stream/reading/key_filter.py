"""The `where` of a query, which chooses groups by their keys."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from corrie.errors import UsageError
from corrie.stream.compiler.expressions import Compiler, parse, path_of
from corrie.stream.compiler.program import Node, Program
from corrie.stream.databases.protocols import Columns
from corrie.stream.ingest.evaluating import Evaluator
from corrie.stream.kernels.intake import EventBuffer
from corrie.stream.kernels.kinds import KIND_OF_TYPE, Kinds, in_words, plain_value
from corrie.stream.settings import error_context, suggestion

Where = str | Mapping[str, Any] | None


class KeyFilter:
    def __init__(self, where: Where, kinds: Mapping[str, int]) -> None:
        """`kinds` has the kind of each key field, or 0 while the rollup has no row."""
        self._kinds, self._program = kinds, Program()
        self._evaluator: Evaluator | None = None
        self.allowed: dict[str, list[Any]] = {}
        """The only values that some fields can have. A source gives no other rows."""
        with error_context("where"):
            if isinstance(where, Mapping):
                for name, values in where.items():
                    is_many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
                    self._allow(name, list(values) if is_many else [values])
            elif where is not None:
                self._compile(parse(where))
        self.tested: list[str] = (
            [str(path[0]) for path in self._program.inputs] if self._evaluator else []
        )
        """The fields of a condition that `allowed` does not express."""

    def verdicts(self, rows: Columns, count: int) -> Iterable[bool]:
        """Whether each row meets the condition, given that it has allowed values."""
        if self._evaluator is None:
            return repeat(True)
        keys = list(zip(*(rows[name] for name in self.tested), strict=True)) or [()] * count
        found = list(set(keys))
        buffer = EventBuffer(list(self._program.inputs))
        buffer.add_each(self._as_event(key) for key in found)
        buffer.seal()
        verdicts, kinds = self._evaluator.values(buffer.filled[0]).column(0)
        if kinds & Kinds.BAD:
            types = ", ".join(f"{name} is {in_words(self._kinds[name])}" for name in self.tested)
            raise UsageError(f"where: it meets a value of the wrong type; {types}")
        return map(dict(zip(found, verdicts, strict=True)).__getitem__, keys)

    def _as_event(self, key: Sequence[Any]) -> dict[str, Any]:
        """SQLite returns booleans as integers."""
        pairs = zip(self.tested, key, strict=True)
        return {name: bool(it) if self._kinds[name] == Kinds.BOOL else it for name, it in pairs}

    def _compile(self, tree: ast.expr) -> None:
        condition = Compiler(self._program, self._field, 1_000_000).condition(tree)
        if self._program.lookups:
            raise UsageError("lookup() reads events, so it belongs in the rollup's fields")
        tests = [tree]
        if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
            tests = tree.values
        if [test for test in tests if not self._allow_by(test)]:
            inputs = list(self._program.inputs.values())
            self._evaluator = Evaluator(self._program, inputs, [condition])

    def _allow_by(self, test: ast.expr) -> bool:
        """Takes a test for certain values, and returns whether it was one."""
        match test:
            case ast.Compare(left, [ast.Eq()], [right]):
                items = [right]
            case ast.Compare(left, [ast.In()], [ast.List(items) | ast.Tuple(items)]):
                pass
            case _:
                return False
        values = [it.value for it in items if isinstance(it, ast.Constant)]
        if (path := path_of(left)) is None or len(values) < len(items):
            return False
        if not all(type(it) in (str, int, bool) for it in values):
            return False
        self._allow(str(path[0]), values)
        return True

    def _allow(self, name: str, values: Sequence[Any]) -> None:
        kind = self._kind_of(name)
        values = [it if type(it) is bool else plain_value(it) for it in values]
        for value in values:
            if kind and KIND_OF_TYPE.get(type(value)) != kind:
                raise UsageError(f"{name} is {in_words(kind)}, which never equals {value!r:.60}")
        values = [it for it in values if _can_be_stored(it)]
        self.allowed[name] = list(set(values).intersection(self.allowed.get(name, values)))

    def _field(self, tree: ast.expr) -> Node | None:
        if (path := path_of(tree)) is None:
            return None
        self._kind_of(".".join(map(str, path)))
        return self._program.input(path)

    def _kind_of(self, name: str) -> int:
        if name not in self._kinds:
            hint = suggestion(str(name), self._kinds) if self._kinds else "it has none"
            raise UsageError(f"{name} is not one of the rollup's by fields; {hint}")
        return self._kinds[name]


def _can_be_stored(value: object) -> bool:
    if isinstance(value, str):
        return "\0" not in value and not any("\ud800" <= it <= "\udfff" for it in value)
    return isinstance(value, int) and -(2**63) < value < 2**63
