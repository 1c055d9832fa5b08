"""Compiles a rollup's measures to accumulators, and to a program that makes columns of those.

Measures that need the same state share it, such as a sum and a mean, or all percentiles of one
value. A new built-in measure is listed in `BUILT_IN` and made in `Measures._accumulator`.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, Self

from corrie.errors import UsageError
from corrie.stream.compiler.expressions import FUNCTIONS, Compiler, parse, path_of
from corrie.stream.compiler.program import Node, Program
from corrie.stream.compiler.scope import Scope
from corrie.stream.kernels.accumulators import (
    Accumulator,
    Count,
    Custom,
    Histogram,
    Sum,
    WeightedCount,
)
from corrie.stream.kernels.groups import MAX_ACCUMULATORS, assign_offsets
from corrie.stream.kernels.kinds import NUMBERS, VALUES, Kinds
from corrie.stream.kernels.selectors import FirstOrLast, MinOrMax, Top
from corrie.stream.kernels.sketches import ARGUMENT_PER_PERCENT, Distinct, Percentiles
from corrie.stream.reporting import Warnings
from corrie.stream.settings import error_context, suggestion

SPANS = {"seconds": 1, "minutes": 60, "hours": 3600}
"""The names by which a derived measure refers to the width of its bucket."""


@dataclass(frozen=True)
class Signature:
    """How a measure is called, and what it takes and gives."""

    usage: str
    takes: Kinds = NUMBERS
    gives: Kinds | None = None
    """`None` means the kinds of its input."""
    is_sketch: bool = False
    """Whether its state is large, and so is stored in the table's column of sketches."""
    is_list: bool = False


BUILT_IN = {
    "count": Signature("count() or count(x)", VALUES | Kinds.OTHER, Kinds.INT),
    "sum": Signature("sum(x)"),
    "min": Signature("min(x)"),
    "max": Signature("max(x)"),
    "mean": Signature("mean(x)", gives=Kinds.REAL),
    "first": Signature("first(x)", VALUES),
    "last": Signature("last(x)", VALUES),
    "distinct": Signature("distinct(x)", VALUES, Kinds.INT, is_sketch=True),
    "percentile": Signature(
        "percentile(x, p), with p from 0 to 100", gives=Kinds.REAL, is_sketch=True
    ),
    "histogram": Signature(
        "histogram(x, [edges]), with 1 to 1,000 edges that rise", is_sketch=True, is_list=True
    ),
    "top": Signature("top(x, n, label), with n from 1 to 1,000", is_sketch=True, is_list=True),
}
_LISTS = {name for name, signature in BUILT_IN.items() if signature.is_list}
_ON_DECIMALS = ("count", "sum", "mean", "min", "max", "first", "last", "distinct")
"""The other measures take a decimal as a float."""
_WEIGHT_OF = "weight_of"
"""The state that a weighted mean is divided by."""


class Measure(Protocol):
    """A measure of your own. One is made, with no arguments, for each group that has a value."""

    def add(self, value: Any) -> None: ...

    def merge(self, other: Self) -> None:
        """Takes in what `other` has seen, without changing it or keeping any part of it."""

    def result(self) -> float | None: ...

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, data: bytes) -> Self: ...


@dataclass(frozen=True)
class AccumulatorSpec:
    """One accumulator. Its `text` identifies it in the table's stored description."""

    text: str
    accumulator: Accumulator
    is_sketch: bool


@dataclass(frozen=True)
class Output:
    """The column of one measure."""

    name: str
    definition: str
    needs: int
    """It has one bit for each state that the column is computed from."""
    node: Node | None
    """Its node in `Measures.results`, or `None` for a list, which the accumulator gives."""
    function: str | None
    """The name of the measure, such as "count", or `None` for a derived one."""

    @property
    def is_derived(self) -> bool:
        return self.function is None


class Measures:
    def __init__(
        self,
        scope: Scope,
        texts: Mapping[str, str],
        functions: Mapping[str, type[Measure]],
        time: Node | None,
        weight: Node | None,
    ) -> None:
        self.specs: list[AccumulatorSpec] = []
        self.finishes: list[tuple[int, Accumulator, int]] = []
        self.results = Program()
        self._scope, self._functions, self._time = scope, functions, time
        self._weight = weight
        self._warnings = Warnings()
        self._needs = 0
        """Collects `Output.needs` for the measure that is being compiled."""
        self._trees: dict[str, ast.expr] = {}
        self._expansions: dict[str, ast.expr] = {}
        for name, text in texts.items():
            with error_context(name):
                self._trees[name] = parse(text)
        self.outputs: list[Output] = []
        for name in texts:
            with error_context(name):
                self.outputs.append(self._output(name))
        self.accumulators = [spec.accumulator for spec in self.specs]
        assign_offsets(self.accumulators)

    def _output(self, name: str) -> Output:
        tree = self._scope.budget.spend(self._expanded(name, ()))
        self._needs = 0
        if isinstance(tree, ast.Call) and _called(tree) in _LISTS:
            return Output(
                name, ast.unparse(tree), 1 << self._spec_for(tree)[0], None, _called(tree)
            )
        node = Compiler(self.results, self._result, self._scope.unit_nanos).value(tree)
        if not self._needs:
            raise UsageError(f"{ast.unparse(tree)} measures nothing; use one such as count()")
        function = _called(tree) if self._is_measure(tree) else None
        return Output(name, ast.unparse(tree), self._needs, node, function)

    def _is_measure(self, tree: ast.AST) -> bool:
        return _called(tree) in BUILT_IN or _called(tree) in self._functions

    def _expanded(self, name: str, users: tuple[str, ...]) -> ast.expr:
        """The measure's expression, with other measures and computed fields written out."""
        if name in self._expansions:
            return self._expansions[name]
        outer, within = self, (*users, name)

        class Expander(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                if node.id not in outer._trees:
                    return node
                if node.id in within:
                    raise UsageError(
                        f"{node.id} is derived from itself; measure it, as sum(x) does"
                    )
                return outer._expanded(node.id, within)

            def visit_Call(self, node: ast.Call) -> ast.expr:
                if outer._is_measure(node):
                    return outer._scope.resolve(node)
                if (called := _called(node)) and called not in FUNCTIONS:
                    hint = suggestion({"avg": "mean"}.get(called, called), BUILT_IN)
                    raise UsageError(f"there is no measure {called}; {hint}")
                node.args = [self.visit(argument) for argument in node.args]
                return node

        self._expansions[name] = Expander().visit(parse(ast.unparse(self._trees[name])))
        return self._expansions[name]

    def _result(self, tree: ast.expr) -> Node | None:
        if isinstance(tree, ast.Name) and tree.id in SPANS:
            if self._time is None:
                raise UsageError(f"{tree.id} is the width of a bucket, so the rollup needs time=")
            seconds = self.results.input(("seconds",), Kinds.INT)
            return self.results.apply("/", seconds, self.results.constant(SPANS[tree.id]))
        if path_of(tree) is not None:
            text = ast.unparse(tree)
            raise UsageError(f"{text} is no measure of this rollup; write, say, sum({text})")
        if not isinstance(tree, ast.Call) or not self._is_measure(tree):
            return None
        if _called(tree) in _LISTS:
            raise UsageError(f"{_called(tree)}() is a list, so nothing can be derived from it")
        if self._weight is not None and _called(tree) == "mean":
            total, weight = (
                self._finished(*self._spec_for(tree, it)) for it in ("sum", _WEIGHT_OF)
            )
            return self.results.apply("/", total, weight)
        return self._finished(*self._spec_for(tree))

    def _finished(self, position: int, argument: int, kinds: Kinds) -> Node:
        self._needs |= 1 << position
        node = self.results.input((position, argument), kinds)
        finish = (node.index, self.specs[position].accumulator, argument)
        if finish not in self.finishes:
            self.finishes.append(finish)
        return node

    def _spec_for(self, call: ast.Call, state: str | None = None) -> tuple[int, int, Kinds]:
        """Returns the state's position, the argument for its `finish`, and the result's kinds.

        `state` chooses one of the two states of a weighted mean.
        """
        name, signature = _called(call), self._signature(_called(call))
        if [keyword.arg for keyword in call.keywords] not in ([], ["where"]):
            raise UsageError(f"{name}() takes no keyword but where=")
        make, argument, stored = self._accumulator(name, call.args)
        measured = call.args[0] if call.args else ast.Constant(1)
        value = self._input(call, measured, signature.takes, name in ("first", "last"))
        companion, kinds = self._time or value, signature.gives or value.kinds
        if name == "top":
            label = call.args[2] if call.args[2:] else ast.Constant(None)
            companion = self._input(call, label, VALUES, True)
        if make is Sum:
            make = partial(Sum, value.kinds == Kinds.DECIMAL)
        if state == _WEIGHT_OF or (make is Count and self._weight is not None):
            make, kinds = WeightedCount, Kinds.INT | Kinds.REAL
        if state == "sum":
            kinds = value.kinds
        state_name = state or ("sum" if name == "mean" else name)
        text = ast.unparse(ast.Call(ast.Name(state_name), stored, call.keywords))
        if text not in (texts := [spec.text for spec in self.specs]):
            if len(texts) == MAX_ACCUMULATORS:
                raise UsageError(f"a rollup takes {MAX_ACCUMULATORS} measures; split it in two")
            accumulator = make()
            accumulator.value_node, accumulator.companion_node = value.index, companion.index
            self.specs.append(AccumulatorSpec(text, accumulator, signature.is_sketch))
            texts.append(text)
        return texts.index(text), 0 if state else argument, kinds

    def _input(self, call: ast.Call, tree: ast.expr, allowed: Kinds, fixes_type: bool) -> Node:
        """The node of a measure's argument. It is null for an event that must not count."""
        name, scope, program = _called(call), self._scope, self._scope.program
        node = scope.compiler.value(tree)
        if name in ("min", "max") and node is scope.undeclared_time and self._time:
            node = self._time
        if name not in _ON_DECIMALS:
            node = program.without_decimals(node)
        if node.kinds == Kinds.DECIMAL or (
            name in ("min", "max") and node.kinds in (Kinds.TEXT, Kinds.TIME)
        ):
            allowed = node.kinds
        if allowed == NUMBERS:
            program.used_as_number.add(node)
        if name in ("sum", "mean") and self._weight is not None and node.kinds & allowed:
            node = program.apply("*", node, self._weight)
        where = call.keywords[0].value if call.keywords else None
        if where is not None:
            node = program.apply(
                "if", scope.compiler.condition(where), node, program.constant(None)
            )
        return scope.measured(tree, node, allowed | Kinds.NONE, fixes_type, where)

    def _signature(self, name: str) -> Signature:
        if name in self._functions:
            return Signature(f"{name}(x)", VALUES, Kinds.REAL, is_sketch=True)
        return BUILT_IN[name]

    def _accumulator(
        self, name: str, arguments: list[ast.expr]
    ) -> tuple[Callable[[], Accumulator], int, list[ast.expr]]:
        """Returns a factory, the argument for `finish`, and the arguments that identify it."""
        if name in ("first", "last") and self._time is None:
            raise UsageError(f"{name}() goes by event time, so the rollup needs time=")
        if name in self._functions and self._weight is not None:
            raise UsageError(f"{name}() is your own, so it cannot take the rollup's weight=")
        plain: dict[str, Callable[[], Accumulator]] = {
            **dict.fromkeys(("sum", "mean"), Sum),
            **{word: partial(MinOrMax, word == "max") for word in ("min", "max")},
            **{word: partial(FirstOrLast, word == "last") for word in ("first", "last")},
            "count": Count,
            "distinct": Distinct,
        }
        match name, len(arguments), _literal(arguments[1]) if arguments[1:] else None:
            case _, 1, _ if name in self._functions:
                failed = partial(self._report_failure, name)
                return partial(Custom, self._functions[name], failed), 0, arguments
            case (_, 1, _) | ("count", 0, _) if name in plain:
                return plain[name], int(name == "mean"), arguments
            case "percentile", 2, int(share) | float(share) if 0 <= share <= 100:
                return Percentiles, round(share * ARGUMENT_PER_PERCENT), arguments[:1]
            case "histogram", 2, [*edges] if 0 < len(edges) <= 1000 and _rise(edges):
                return partial(Histogram, edges, self._weight is not None), 0, arguments
            case "top", 2 | 3, int(most) if 0 < most <= 1000:
                return partial(Top, most), 0, arguments
        raise UsageError(f"write {self._signature(name).usage}")

    def _report_failure(self, name: str, error: Exception) -> None:
        subject = f"{name}() of {self._scope.owner}"
        self._warnings.warn(name, f"{subject} raised {error!r}, so it is null in that row")


def _called(tree: ast.AST) -> str:
    return tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else ""


def _literal(tree: ast.expr) -> Any:
    try:
        return ast.literal_eval(tree)
    except (ValueError, TypeError):
        return None


def _rise(edges: list[Any]) -> bool:
    limits = {int: 2**63, float: math.inf}
    if not all(type(edge) in limits and abs(edge) < limits[type(edge)] for edge in edges):
        return False
    return all(low < high for low, high in pairwise(edges))
