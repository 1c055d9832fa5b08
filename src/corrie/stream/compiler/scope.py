"""What the expressions of one rollup can name, and the checks that its events must pass."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from corrie.errors import UsageError
from corrie.stream.compiler.expressions import (
    Compiler,
    as_decimal,
    inlined,
    parse,
    path_of,
    reference,
)
from corrie.stream.compiler.program import Node, Path, Program
from corrie.stream.compiler.sizes import Budget
from corrie.stream.kernels.batches import NANOS
from corrie.stream.kernels.kinds import NUMBERS, VALUES, Kinds, in_words
from corrie.stream.settings import error_context, suggestion

_CASTS = {"int": "whole", "float": "float", "str": "str", "bool": "bool", "time": "time"}
_TYPES = (*_CASTS, "decimal")
_TYPE_NAMES = {int: "int", float: "float", str: "str", bool: "bool", Decimal: "decimal"}


@dataclass(frozen=True)
class Check:
    """Where `where` is true, an event is rejected unless `node` is of an allowed kind."""

    owner: str
    text: str
    where: Node
    node: Node
    allowed: Kinds
    fixes_type: bool
    """Whether the values are stored, so that the first one fixes the type of all others."""
    usable: Node | None = None
    """A measure's check rejects nothing. It makes the value null in this node instead."""
    condition: str | None = None
    """The text of the measure's own `where`."""


class Scope:
    def __init__(
        self,
        owner: str,
        program: Program,
        fields: Mapping[str, str],
        types: Mapping[str, str | type],
        time_unit: str,
        where: str | None,
    ) -> None:
        self.owner, self.program = owner, program
        self.checks: list[Check] = []
        self.budget = Budget()
        self.undeclared_time: Node | None = None
        """The input that holds the event's time, unless `types` says what it is."""
        if not isinstance(time_unit, str) or time_unit not in NANOS:
            with error_context("time_unit"):
                raise UsageError(f'{time_unit!r:.40} is not "s", "ms", "us" or "ns"')
        self.unit_nanos = NANOS[time_unit]
        self.compiler = Compiler(program, self._field, self.unit_nanos)
        self._casts: dict[Path, str] = {}
        self._decimals: set[Path] = set()
        """Their cast is written into each expression, since it changes what a measure stores."""
        for name, declared in types.items():
            with error_context(f"types.{name}"):
                word = _TYPE_NAMES.get(declared) if isinstance(declared, type) else None
                if (word := word or str(declared)) not in _TYPES:
                    raise UsageError(f"there is no type {word}; {suggestion(word, _TYPES)}")
                path = path_of(self.named(name)) or ()
                if word == "decimal":
                    self._decimals.add(path)
                else:
                    self._casts[path] = _CASTS[word]
        self._computed: dict[str, ast.expr] = {}
        for name, text in fields.items():
            with error_context(f"fields.{name}"):
                tree = self.resolve(parse(text))
                self._computed[name] = as_decimal(tree) if (name,) in self._decimals else tree
                _try_compiling(self._computed[name])
        self.where = program.constant(True)
        self.where_text = None
        if where is not None:
            with error_context("where"):
                tree = self.resolve(parse(where))
                self.where_text, condition = ast.unparse(tree), self.compiler.condition(tree)
                self.where = self.checked(tree, condition, Kinds.BOOL | Kinds.NONE)

    @staticmethod
    def named(name: str) -> ast.expr:
        """Parses a setting that names a field, either as a path such as `a.b` or literally."""
        try:
            if not isinstance(tree := parse(name), ast.Name) and path_of(tree) is not None:
                return tree
        except UsageError:
            pass
        return reference(name)

    def resolve(self, tree: ast.expr) -> ast.expr:
        return self.budget.spend(inlined(tree, self._computed, self._decimals))

    def checked(self, tree: ast.expr, node: Node, allowed: Kinds, fixes_type: bool = False) -> Node:
        """Rejects the events in which the node is not of an allowed kind."""
        self._add(Check(self.owner, ast.unparse(tree), self.where, node, allowed, fixes_type))
        return node

    def measured(
        self, tree: ast.expr, node: Node, allowed: Kinds, fixes_type: bool, where: ast.expr | None
    ) -> Node:
        """Returns a node that is null where this one is not of an allowed kind."""
        usable = self.program.usable(node, (self.owner, int(allowed), fixes_type))
        text, condition = ast.unparse(tree), None if where is None else ast.unparse(where)
        self._add(Check(self.owner, text, self.where, node, allowed, fixes_type, usable, condition))
        return usable

    def weight(self, text: str) -> tuple[Node, str]:
        """Returns the node of the event's weight, and the text of its expression."""
        tree = self.resolve(parse(text))
        node = self.program.apply("weight", self.compiler.value(tree))
        return self.checked(tree, node, NUMBERS), ast.unparse(tree)

    def time(self, name: object) -> tuple[Node, str]:
        """Returns the node of the event's time, and the text of its expression."""
        if not isinstance(name, str):
            raise UsageError(f"expected the name of a field, not {name!r:.60}")
        tree = self.resolve(self.named(name))
        if (given := self.compiler.value(tree)).operation == "input":
            self.undeclared_time = given
        node = self.program.apply("not_ahead", self.compiler.time(given))
        return self.checked(tree, node, Kinds.TIME), ast.unparse(tree)

    def _add(self, check: Check) -> None:
        if check.node.kinds and not check.node.kinds & check.allowed:
            wanted = in_words(check.allowed & VALUES)
            raise UsageError(f"{check.text} is {in_words(check.node.kinds)}, not {wanted}")
        if check.allowed & VALUES == NUMBERS:
            self.program.used_as_number.add(check.node)
        self.checks.append(check)

    def _field(self, tree: ast.expr) -> Node | None:
        if (path := path_of(tree)) is None:
            return None
        node, cast = self.program.input(path), self._casts.get(path)
        if cast is None:
            return node
        return self.compiler.time(node) if cast == "time" else self.program.apply(cast, node)


def _try_compiling(tree: ast.expr) -> None:
    """Finds a mistake in a computed field, even if nothing uses it, without reading its inputs."""
    program = Program()

    def any_field(part: ast.expr) -> Node | None:
        return program.input(path) if (path := path_of(part)) else None

    Compiler(program, any_field, 1).value(tree)
