"""A program is a list of nodes that a `Frame` evaluates. Equal subexpressions share one node."""

from __future__ import annotations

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
}


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    operation: str
    operands: tuple[Node, ...]
    value: object
    kinds: Kinds
    """The kinds of value that it may give, apart from null."""


class Program:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: dict[Path, Node] = {}
        self.used_as_number: set[Node] = set()
        self.used_as_text: set[Node] = set()
        """These two sets tell a source how to read a format that has no types."""
        self._known: dict[object, Node] = {}

    def input(self, path: Path, kinds: Kinds = VALUES) -> Node:
        self.inputs[path] = self._node("input", (), path, kinds)
        return self.inputs[path]

    def constant(self, value: object) -> Node:
        return self._node("constant", (), value, KIND_OF_TYPE.get(type(value), Kinds(0)))

    def apply(self, operation: str, *operands: Node) -> Node:
        peers = operands[1:] if operation == "if" else operands
        if operation in ("==", "<", "if", "coalesce"):
            if any(peer.kinds == Kinds.TEXT for peer in peers):
                self.used_as_text.update(peers)
            elif any(peer.kinds and not peer.kinds & ~NUMBERS for peer in peers):
                self.used_as_number.update(peers)
        elif operation in (*_NUMERIC, "/", "round", "truth"):
            self.used_as_number.update(operands)
        elif operation not in ("is_null", "time", "publishable"):
            self.used_as_text.update(operands)
        kinds = _RESULTS.get(operation) or peers[0].kinds | peers[-1].kinds
        if operation in _NUMERIC and any(operand.kinds == Kinds.REAL for operand in operands):
            kinds = Kinds.REAL
        return self._node(operation, operands, None, kinds)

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
