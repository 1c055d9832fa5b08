"""Annotations: evaluating those that are text, and peeling off what is not the type itself."""

from __future__ import annotations

import sys
import types
import typing
from collections.abc import Mapping
from typing import (
    Annotated,
    Any,
    Final,
    Literal,
    LiteralString,
    NamedTuple,
    NewType,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from corrie.errors import SchemaError

M = TypeVar("M")


class Hint(NamedTuple):
    """An annotation without its `Annotated`, `| None`, `NewType`, `Final`, `Literal` or alias."""

    core: Any
    markers: tuple[object, ...] = ()
    nullable: bool = False
    options: tuple[Hint, ...] = ()
    """Of a union of several types, none of which is a union itself."""
    literals: tuple[object, ...] = ()
    alias: str | None = None
    """The name that the annotation was written as, if it has one."""

    def marker(self, kind: type[M]) -> M | None:
        """The outermost marker of a kind."""
        return next((mark for mark in reversed(self.markers) if isinstance(mark, kind)), None)

    def has(self, kind: object) -> bool:
        return any(mark is kind or type(mark) is kind for mark in self.markers)


def peel(annotation: Any) -> Hint:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner = peel(arguments[0])
        return inner._replace(markers=inner.markers + arguments[1:])
    if origin in (Required, NotRequired):
        inner = peel(arguments[0])
        return inner._replace(markers=(*inner.markers, origin))
    if origin is Final or getattr(origin, "_name", None) == "ReadOnly":
        return peel(arguments[0])
    if isinstance(annotation, NewType):
        return peel(annotation.__supertype__)
    if _is_alias(annotation):
        if (annotation.__module__, annotation.__name__) == ("pydantic.types", "JsonValue"):
            return Hint(Any)
        return peel(_value_of(annotation))._replace(alias=annotation.__name__)
    if _is_alias(origin):
        bindings = dict(zip(origin.__type_params__, arguments, strict=False))
        return peel(substituted(_value_of(origin), bindings))
    if isinstance(annotation, TypeVar):  # One that was given no type.
        allowed = annotation.__constraints__ or [annotation.__bound__ or Any]
        return _one_of(annotation, [peel(it) for it in allowed])
    if annotation is LiteralString:
        return Hint(str)
    if origin is Literal:
        return _one_of(annotation, [Hint(type(value), literals=(value,)) for value in arguments])
    if origin is Union or origin is types.UnionType:
        return _one_of(annotation, [peel(argument) for argument in arguments])
    return Hint(annotation)


def _one_of(annotation: Any, hints: list[Hint]) -> Hint:
    flat = [option for hint in hints for option in hint.options or [hint]]
    present = [option for option in flat if option.core is not types.NoneType]
    if not present:
        return Hint(annotation)
    nullable = len(present) < len(flat) or any(hint.nullable for hint in hints)
    if len(types_given := [it for it in hints if it.core is not types.NoneType]) == 1:
        return types_given[0]._replace(nullable=nullable)
    if any(option.core != present[0].core for option in present):
        return Hint(annotation, nullable=nullable, options=tuple(present))
    literals = [it.literals for it in present]
    # Of `Float32 | float`, only the one without a marker holds the values of both.
    widest = next((it for it in present if not it.markers and not it.literals), present[0])
    return widest._replace(nullable=nullable, literals=sum(literals, ()) if all(literals) else ())


def evaluate(annotation: object, owner: type, scope: Mapping[str, object]) -> Any:
    """`annotation` with its text evaluated, as if in the body of the class `owner`."""
    module = sys.modules.get(owner.__module__)
    nested = {name: value for name, value in vars(owner).items() if _is_type(value)}
    names = {**scope, owner.__name__: owner, **nested}
    holder = type("Holder", (), {"__annotations__": {"field": annotation}})
    try:
        module_names = vars(module) if module else {}
        return typing.get_type_hints(holder, module_names, names, include_extras=True)["field"]
    except SchemaError:
        raise
    except Exception as error:  # The text is the user's code, and may raise anything.
        raise SchemaError(
            f"its annotation {annotation!r} cannot be evaluated ({error}); "
            "define or import what it names at the top level of its module"
        ) from error


def type_arguments(generic: Any, owner: type) -> dict[object, Any]:
    """What the type variables of `owner` stand for in `generic`, such as `Box[int]` or its heir."""
    cls = get_origin(generic) or generic
    bindings = dict(zip(getattr(cls, "__parameters__", ()), get_args(generic), strict=False))
    for base in vars(cls).get("__orig_bases__", cls.__bases__) if cls is not owner else ():
        if owner in getattr(get_origin(base) or base, "__mro__", ()):
            return type_arguments(substituted(base, bindings), owner)
    return bindings


def substituted(annotation: Any, bindings: Mapping[object, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return bindings.get(annotation, annotation)
    variables = getattr(annotation, "__parameters__", ()) if get_origin(annotation) else ()
    if not bindings or not variables:
        return annotation
    return annotation[tuple(bindings.get(it, it) for it in variables)]


def local_types(cls: type) -> dict[str, object]:
    """The types in the functions around the definition of `cls`, if those are still running."""
    found: dict[str, object] = {}
    frame: types.FrameType | None = sys._getframe(1) if "<locals>" in cls.__qualname__ else None
    while frame is not None:
        encloses = cls.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>.")
        if encloses and frame.f_globals.get("__name__") == cls.__module__:
            found = {name: v for name, v in frame.f_locals.items() if _is_type(v)} | found
        frame = frame.f_back
    return found


def _value_of(alias: Any) -> Any:
    """Text in an alias names things in the alias's module, or else near the class that uses it."""
    owner = type("Owner", (), {"__module__": alias.__module__})
    try:
        return evaluate(alias.__value__, owner, {alias.__name__: alias})
    except SchemaError:
        return alias.__value__


def _is_alias(value: object) -> bool:
    # By name, as `type X = ...` came with Python 3.12 and has a twin in typing_extensions.
    return type(value).__name__ == "TypeAliasType"


def _is_type(value: object) -> bool:
    """Whether an annotation could name `value`. Other locals must not be kept alive."""
    kind = type(value)
    return kind.__module__ in ("typing", "typing_extensions") or issubclass(
        kind, (type, types.ModuleType, types.GenericAlias, types.UnionType)
    )
