"""A program is a list of nodes that a `Frame` evaluates. Equal subexpressions share one node."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from corrie.errors import UsageError
from corrie.stream.compiler.sizes import MAX_STEPS
from corrie.stream.kernels.kinds import KIND_OF_TYPE, NUMBERS, VALUES, Kinds

Path: TypeAlias = tuple[str | int, ...]

_NUMERIC = ("+", "-", "*", "//", "%", "abs")
_TESTS = ("==", "<", "contains", "startswith", "endswith", "and", "or", "not", "truth", "is_null")
_RESULTS = {
    **dict.fromkeys(_NUMERIC, Kinds.INT | Kinds.REAL),
    **dict.fromkeys((*_TESTS, "bool"), Kinds.BOOL),
    **dict.fromkeys(("/", "round", "float"), Kinds.REAL),
    **dict.fromkeys(("int", "whole"), Kinds.INT),
    **dict.fromkeys(("time", "not_ahead"), Kinds.TIME),
    **dict.fromkeys(("str", "route", "lower"), Kinds.TEXT),
    "decimal": Kinds.DECIMAL,
    "weight": Kinds.INT | Kinds.REAL,
}
_ON_DECIMALS = (*_NUMERIC, "==", "<", "if", "coalesce")
"""If one of their operands is a decimal, the other becomes one."""
_ON_FLOATS = ("/", "truth", "bool", "time", "weight")
"""They take a decimal as a float."""


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    operation: str
    operands: tuple[Node, ...]
    value: object
    kinds: Kinds
    """The kinds of value that it may give, apart from null."""


@dataclass(frozen=True)
class Lookup:
    """The record of a table that an event's values name."""

    table: str
    key: tuple[Node, ...]


class Program:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: dict[Path, Node] = {}
        self.lookups: dict[Lookup, dict[Path, Node]] = {}
        """The inputs that each lookup fills. A key needs only the lookups before its own."""
        self.used_as_decimal: set[Node] = set()
        self.used_as_number: set[Node] = set()
        self.used_as_text: set[Node] = set()
        """These three sets tell a source how to read a format that has no types."""
        self._known: dict[object, Node] = {}

    def input(self, path: Path, kinds: Kinds = VALUES) -> Node:
        self.inputs[path] = self._node("input", (), path, kinds)
        return self.inputs[path]

    def looked_up(self, lookup: Lookup, path: Path) -> Node:
        """A field of the record. With no path, it is true if there is a record, and else null."""
        name = lookup.table, [node.index for node in lookup.key], path
        node = self._node("input", (), name, VALUES if path else Kinds.BOOL)
        return self.lookups.setdefault(lookup, {}).setdefault(path, node)

    def usable(self, node: Node, check: object) -> Node:
        """A copy of the node, in which that check makes each value null that fails it."""
        return self._node("usable", (node,), check, node.kinds)

    def subset(self, wanted: Iterable[Node]) -> tuple[Program, dict[Node, Node]]:
        """A program of only what these nodes need, and its copy of each node."""
        needed, smaller, copies = set(wanted), Program(), dict[Node, Node]()
        for node in reversed(self.nodes):
            needed.update(node.operands if node in needed else ())
        for node in filter(needed.__contains__, self.nodes):
            operands = tuple(copies[it] for it in node.operands)
            copies[node] = smaller._node(node.operation, operands, node.value, node.kinds)
        return smaller, copies

    def constant(self, value: object) -> Node:
        return self._node("constant", (), value, KIND_OF_TYPE.get(type(value), Kinds(0)))

    def apply(self, operation: str, *operands: Node) -> Node:
        if any(operand.kinds == Kinds.DECIMAL for operand in operands):
            operands = self._beside_decimals(operation, operands)
        peers = operands[1:] if operation == "if" else operands
        if operation in ("==", "<", "if", "coalesce"):
            if any(peer.kinds == Kinds.TEXT for peer in peers):
                self.used_as_text.update(peers)
            elif any(peer.kinds and not peer.kinds & ~NUMBERS for peer in peers):
                self.used_as_number.update(peers)
        elif operation in (*_NUMERIC, "/", "round", "truth", "weight"):
            self.used_as_number.update(operands)
        elif operation not in ("is_null", "time", "publishable"):
            self.used_as_text.update(operands)
        kinds = _RESULTS.get(operation) or peers[0].kinds | peers[-1].kinds
        if operation in _NUMERIC and any(operand.kinds == Kinds.REAL for operand in operands):
            kinds = Kinds.REAL
        if operation in (*_NUMERIC, "round") and operands[0].kinds == Kinds.DECIMAL:
            kinds = Kinds.DECIMAL
        return self._node(operation, operands, None, kinds)

    def _beside_decimals(self, operation: str, operands: tuple[Node, ...]) -> tuple[Node, ...]:
        def as_decimal(node: Node) -> Node:
            if node.kinds in (0, Kinds.DECIMAL):
                return node
            self.used_as_number.add(node)
            return self._node("decimal", (node,), None, Kinds.DECIMAL)

        if operation in _ON_FLOATS:
            return tuple(map(self.without_decimals, operands))
        if operation not in _ON_DECIMALS:
            return operands
        condition = operands[:1] if operation == "if" else ()
        return (*condition, *map(as_decimal, operands[len(condition) :]))

    def without_decimals(self, node: Node) -> Node:
        return self.apply("float", node) if node.kinds == Kinds.DECIMAL else node

    def _node(
        self, operation: str, operands: tuple[Node, ...], value: object, kinds: Kinds
    ) -> Node:
        key = (operation, operands, repr(value))
        if key not in self._known:
            if len(self.nodes) == MAX_STEPS:
                raise UsageError(
                    f"a pipeline's expressions take at most {MAX_STEPS:,} steps, and each item of "
                    "a list takes three; test a range or a prefix, or split the pipeline"
                )
            self._known[key] = Node(len(self.nodes), operation, operands, value, kinds)
            self.nodes.append(self._known[key])
        return self._known[key]
