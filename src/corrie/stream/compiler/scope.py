"""What the expressions of one rollup can name, and the checks that its events must pass."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from corrie.errors import UsageError
from corrie.stream.compiler.expressions import Compiler, inlined, parse, path_of, reference
from corrie.stream.compiler.program import Node, Program
from corrie.stream.compiler.sizes import Budget
from corrie.stream.kernels.batches import NANOS
from corrie.stream.kernels.kinds import NUMBERS, VALUES, Kinds, in_words
from corrie.stream.settings import error_context, suggestion

_CASTS = {"int": "whole", "float": "float", "str": "str", "bool": "bool", "time": "time"}
_TYPE_NAMES = {int: "int", float: "float", str: "str", bool: "bool"}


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
        self._casts = {}
        for name, declared in types.items():
            with error_context(f"types.{name}"):
                word = _TYPE_NAMES.get(declared) if isinstance(declared, type) else None
                if (word := word or str(declared)) not in _CASTS:
                    raise UsageError(f"there is no type {word}; {suggestion(word, _CASTS)}")
                self._casts[path_of(self.named(name))] = _CASTS[word]
        self._computed: dict[str, ast.expr] = {}
        for name, text in fields.items():
            with error_context(f"fields.{name}"):
                self._computed[name] = self.resolve(parse(text))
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
        return self.budget.spend(inlined(tree, self._computed))

    def checked(self, tree: ast.expr, node: Node, allowed: Kinds, fixes_type: bool = False) -> Node:
        if node.kinds and not node.kinds & allowed:
            wanted = in_words(allowed & VALUES)
            raise UsageError(f"{ast.unparse(tree)} is {in_words(node.kinds)}, not {wanted}")
        if allowed & VALUES == NUMBERS:
            self.program.used_as_number.add(node)
        self.checks.append(
            Check(self.owner, ast.unparse(tree), self.where, node, allowed, fixes_type)
        )
        return node

    def time(self, name: object) -> tuple[Node, str]:
        """Returns the node of the event's time, and the text of its expression."""
        if not isinstance(name, str):
            raise UsageError(f"expected the name of a field, not {name!r:.60}")
        tree = self.resolve(self.named(name))
        if (given := self.compiler.value(tree)).operation == "input":
            self.undeclared_time = given
        node = self.program.apply("not_ahead", self.compiler.time(given))
        return self.checked(tree, node, Kinds.TIME), ast.unparse(tree)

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
