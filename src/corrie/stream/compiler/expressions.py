"""Compiles Python's expression syntax to the nodes of a program. Python never evaluates it."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Collection, Mapping
from functools import partial, reduce
from typing import Any

from corrie.errors import UsageError
from corrie.stream.compiler.program import Lookup, Node, Path, Program
from corrie.stream.compiler.sizes import MAX_CHARS
from corrie.stream.kernels.kinds import NUMBERS, Kinds
from corrie.stream.settings import TOO_DEEP, suggestion

_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_ARGUMENT_COUNTS = {
    **dict.fromkeys(("int", "float", "str", "bool", "time", "abs", "route", "lower"), (1,)),
    **dict.fromkeys(("startswith", "endswith"), (2,)),
    "decimal": (1,),
    "round": (1, 2),
    "coalesce": tuple(range(2, 33)),
}
FUNCTIONS = (*_ARGUMENT_COUNTS, "field")
_OTHER_SPELLINGS = {"true": True, "false": False, "null": None}


def parse(text: object) -> ast.expr:
    if not isinstance(text, str):
        raise UsageError(f"an expression is text in quotes, not {text!r:.60}")
    if len(text) > MAX_CHARS:
        raise UsageError(f"an expression has at most {MAX_CHARS:,} characters, not {len(text):,}")
    if not text.strip():
        raise UsageError("the expression is empty; write one, or leave the setting out")
    try:
        return ast.parse(text.strip(), mode="eval").body
    except MemoryError:  # This is how the parser says that its stack is full.
        raise UsageError(TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        if "\xa0" in text:
            raise UsageError(f"{text!r} has no-break spaces; retype them as plain ones") from None
        cause = getattr(error, "msg", error)
        raise UsageError(
            f"{text!r} is not in Python's syntax ({cause}); equality is ==, and "
            "field('a-b') names a field that is no Python name"
        ) from None


def reference(name: str) -> ast.expr:
    """The expression that reads the field with exactly this name."""
    try:
        if isinstance(tree := parse(name), ast.Name) and path_of(tree) == (name,):
            return tree
    except UsageError:
        pass
    return ast.Call(ast.Name("field"), [ast.Constant(name)], [])


def as_decimal(tree: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("decimal"), [tree], [])


def inlined(tree: ast.expr, fields: Mapping[str, ast.expr], decimals: Collection[Path]) -> ast.expr:
    """A copy with each computed field replaced by its expression, and each of `decimals` cast."""

    class Inliner(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            path = path_of(node) if decimals and isinstance(node, ast.expr) else None
            # A computed field has its cast already, but a path into one has not.
            is_cast = path and path in decimals and (len(path) > 1 or path[0] not in fields)
            copy = super().visit(node)
            return as_decimal(copy) if is_cast else copy

        def visit_Name(self, node: ast.Name) -> ast.expr:
            return fields.get(node.id, node)

        def visit_Call(self, node: ast.Call) -> ast.AST:
            if (path := path_of(node)) is not None:
                return fields.get(str(path[0]), node)
            node.args = [self.visit(argument) for argument in node.args]
            node.keywords = [self.visit(keyword) for keyword in node.keywords]
            if isinstance(node.func, ast.Attribute):
                node.func = self.visit(node.func)
            return node

    result: ast.expr = Inliner().visit(parse(ast.unparse(tree)))
    return result


def path_of(tree: ast.expr) -> Path | None:
    match tree:
        case ast.Name(name) if name not in _OTHER_SPELLINGS:
            return (name,)
        case ast.Call(ast.Name("field"), [ast.Constant(str(name))], []):
            return (name,)
        case ast.Attribute(holder, step) | ast.Subscript(holder, ast.Constant(str(step))):
            return (*path, step) if (path := path_of(holder)) else None
        case ast.Subscript(holder, ast.Constant(int(position))):
            return (*path, int(position)) if (path := path_of(holder)) else None
    return None


def _lookup_in(tree: ast.expr) -> tuple[list[ast.expr], Path] | None:
    """For `lookup(...).a.b`, the arguments and the path."""
    match tree:
        case ast.Call(ast.Name("lookup"), arguments, []):
            return arguments, ()
        case ast.Attribute(holder, step) | ast.Subscript(
            holder, ast.Constant(str() | int() as step)
        ):
            return (found[0], (*found[1], step)) if (found := _lookup_in(holder)) else None
    return None


class Compiler:
    """`special` compiles fields and any other tree that the caller knows, or returns `None`."""

    def __init__(
        self, program: Program, special: Callable[[ast.expr], Node | None], unit_nanos: int
    ) -> None:
        self.program = program
        self._special = special
        self._unit_nanos = unit_nanos
        self._compiled: dict[ast.expr, Node] = {}

    def condition(self, tree: ast.expr) -> Node:
        node = self.value(tree)
        if node.kinds and not node.kinds & (NUMBERS | Kinds.DECIMAL):
            raise UsageError(f"{ast.unparse(tree)} is not true or false; compare it with something")
        return node if node.kinds == Kinds.BOOL else self.program.apply("truth", node)

    def time(self, node: Node) -> Node:
        return self.program.apply("time", node, self.program.constant(self._unit_nanos))

    def value(self, tree: ast.expr) -> Node:
        # `a < x < b` and `x in [a, b]` compile x twice. Without the cache, the work would double
        # with each level of nesting.
        if tree not in self._compiled:
            self._compiled[tree] = self._value(tree)
        return self._compiled[tree]

    def _value(self, tree: ast.expr) -> Node:
        if (node := self._special(tree)) is not None:
            return node
        if (found := _lookup_in(tree)) is not None:
            return self._looked_up(*found)
        apply, constant = self.program.apply, self.program.constant
        match tree:
            case ast.Name(name):
                return constant(_OTHER_SPELLINGS[name])
            case ast.Constant(None | str() as value):
                return constant(value)
            case ast.Constant(int() | float() as number):
                if not abs(number) < (2**63 if isinstance(number, int) else math.inf):
                    raise UsageError(f"{ast.unparse(tree):.60} is too large")
                return constant(number)
            case ast.UnaryOp(ast.Not(), operand):
                return apply("not", self.condition(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return apply("-", constant(0), self.value(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                operands = self.value(left), self.value(right)
                if any(operand.kinds == Kinds.TEXT for operand in operands):
                    raise UsageError(f"{ast.unparse(tree)} does arithmetic on text")
                return apply(_OPERATORS[type(operator)], *operands)
            case ast.BoolOp(joint, values):
                join = partial(apply, "and" if isinstance(joint, ast.And) else "or")
                return reduce(join, map(self.condition, values))
            case ast.IfExp(test, body, otherwise):
                return apply("if", self.condition(test), self.value(body), self.value(otherwise))
            case ast.Compare(left, operators, rights):
                links = map(self._comparison, [left, *rights], operators, rights)
                return reduce(partial(apply, "and"), links)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(name, arguments)
            case ast.Call(ast.Attribute(text, "startswith" | "endswith" | "lower" as name), _, []):
                return self._call(name, [text, *tree.args])
        raise UsageError(f"{ast.unparse(tree)} is not something that an expression can do")

    def _looked_up(self, arguments: list[ast.expr], path: Path) -> Node:
        match arguments:
            case [ast.Constant(str(table)), *key] if key:
                return self.program.looked_up(Lookup(table, tuple(map(self.value, key))), path)
        raise UsageError(
            "lookup() takes a table's name in quotes and then its key, as in "
            "lookup('Product', product_id).brand"
        )

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        apply, a = self.program.apply, self.value(left)
        match operator, right:
            case ast.In() | ast.NotIn(), ast.List(items) | ast.Tuple(items) | ast.Set(items):
                tests = [self._comparison(left, ast.Eq(), item) for item in items]
                node = reduce(partial(apply, "or"), tests or [self.program.constant(False)])
            case ast.In() | ast.NotIn(), _:
                node = apply("contains", self.value(right), a)
            case (
                ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq(),
                ast.Constant(None) | ast.Name("null"),
            ):
                node = apply("is_null", a)
            case ast.Is() | ast.IsNot(), ast.Constant(bool()):
                node = apply("==", a, self.value(right))
                node = apply("coalesce", node, self.program.constant(False))
            case ast.Is() | ast.IsNot(), _:
                raise UsageError("`is` takes only None, True or False; use ==")
            case ast.Eq() | ast.NotEq(), _:
                node = apply("==", a, self.value(right))
            case ast.Lt() | ast.GtE(), _:
                node = apply("<", a, self.value(right))
            case _:
                node = apply("<", self.value(right), a)
        is_negated = isinstance(operator, ast.NotIn | ast.IsNot | ast.NotEq | ast.GtE | ast.LtE)
        return apply("not", node) if is_negated else node

    def _call(self, name: str, arguments: list[ast.expr]) -> Node:
        if name == "field":
            raise UsageError("field() takes one name, in quotes")
        if name not in _ARGUMENT_COUNTS:
            raise UsageError(
                f"there is no function {name} here; {suggestion(name, [*FUNCTIONS, 'lookup'])}"
            )
        if len(arguments) not in _ARGUMENT_COUNTS[name]:
            raise UsageError(f"{name}() cannot take {len(arguments)} arguments")
        operands = [self.value(argument) for argument in arguments]
        if name == "time":
            return self.time(operands[0])
        if name == "decimal":
            self.program.used_as_decimal.update(operands)
        if name == "coalesce":
            return reduce(partial(self.program.apply, name), operands)
        if name in ("abs", "round") and len(operands) == 1:
            operands.append(self.program.constant(0))
        return self.program.apply(name, *operands)
