"""From a model class to its shape. What cannot be stored is refused here, by field name."""

from __future__ import annotations

import collections.abc as abc
import enum
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, ForwardRef, NotRequired, Required, Self, get_args, get_origin

from corrie.errors import SchemaError
from corrie.schema import markers
from corrie.schema.derive import schemas_of
from corrie.schema.hints import Hint, evaluate, local_types, peel, substituted, type_arguments
from corrie.schema.keys import stored_key
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.markers import FieldName, HashKey, InRecord, Narrow, Transient, TypeName
from corrie.schema.models import (
    Attribute,
    declared_tag,
    holds_enum_values,
    is_pydantic,
    is_typed_dict,
    model_of,
    subclasses_of,
)
from corrie.schema.order import too_deep
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import (
    Logical,
    LogicalKind,
    MapOf,
    Member,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    VectorForm,
    is_kind,
    shapes_within,
)
from corrie.schema.unions import name_by_tags, only_option, or_null, union_of
from corrie.schema.value_types import is_any_json, is_secret, value_shape
from corrie.schema.wellknown import (
    default_hash_key,
    joined,
    list_of,
    logical,
    map_of,
    referenced,
    set_of,
    tuple_of,
)

_KINDS_OF_MODEL = (
    "a dataclass, an attrs class, a msgspec.Struct, a pydantic model, a NamedTuple or a TypedDict"
)

_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS = {set: set, abc.MutableSet: set, frozenset: frozenset, abc.Set: frozenset}
_MAPS = (dict, abc.Mapping, abc.MutableMapping, defaultdict)
_WAYS_OUT = {
    "OrderedDict": "a stored map has no order; declare it as dict, or as list[tuple[K, V]]",
    "Raw": "corrie has no stored form for Raw; declare it as Any and decode it, or as bytes",
    "UnsetType": "corrie has no stored form for UNSET; declare it as X | None = None",
    "Vector": "Vector needs a type and a length, as in Vector[Float32, 128]",
}


def shape_of(cls: type) -> Struct:
    if not isinstance(cls, type):
        raise SchemaError(f"a model is a class, not {cls!r:.60}; use {_KINDS_OF_MODEL}")
    return _checked_shape(cls, markers.revision)


def type_name_of(cls: type) -> str:
    return markers.declaration_of(cls).name or cls.__name__


def classes_in(shapes: Iterable[Shape]) -> dict[str, type]:
    return {
        it.name: it.model for it in shapes_within(shapes) if isinstance(it, Struct) and it.model
    }


def subclass_shape(base: type, type_name: str) -> Struct | None:
    """Of the subclass that is stored under this name. If several are, the one defined last."""
    found = [cls for cls in subclasses_of(base) if type_name_of(cls) == type_name]
    return shape_of(found[-1]) if found else None


@lru_cache(maxsize=1024)
def _checked_shape(cls: type, revision: int) -> Struct:
    reader = _Reader()
    try:
        shape = reader.struct(cls, {})
    except _FieldRefused as error:
        raise SchemaError(*error.args) from error.__cause__
    reader.finish(shape)
    schemas_of([shape])  # Refuses two shapes with one name.
    return shape


class _FieldRefused(SchemaError):
    """A refusal that already names its field, so the fields around it add nothing."""


class _Reader:
    """Reads one class and all that it holds.

    A class may hold itself, so a shape can be in use before its members are known. Whatever
    depends on those, such as a key, is left to `finish`.
    """

    def __init__(self) -> None:
        self.structs: dict[object, Struct] = {}
        self.open: list[type] = []
        self.open_hints: list[tuple[Any, UnionOf]] = []
        """Within the field being read, each with the union that stands for it inside itself."""
        self.hash_keys: dict[Shape, tuple[tuple[str, ...], str]] = {}
        """The paths of each `HashKey`, and its field."""
        self.field = ""

    def struct(self, generic: Any, outer_scope: Mapping[str, object]) -> Struct:
        """`generic` is a class, perhaps with its type arguments."""
        cls = get_origin(generic) or generic
        known_as = cls, repr(get_args(generic))  # An argument may have no hash.
        if known_as in self.structs:
            return self.structs[known_as]
        model = model_of(cls)
        if model is None:
            raise SchemaError(
                f"{cls.__name__} is neither a type that corrie stores nor {_KINDS_OF_MODEL}"
            )
        if len(self.open) == MAX_DEPTH:
            raise too_deep(cls.__name__)

        declaration = markers.declaration_of(cls)
        scope = {**outer_scope, **local_types(cls), **declaration.scope}
        shapes = [self.shape(self.evaluated(peel(it), scope), scope) for it in get_args(generic)]
        of = joined("And", [referenced(it).name for it in shapes])
        struct = self.structs[known_as] = Struct(
            type_name_of(cls) + (of and f"Of{of}"),
            model=cls,
            build=model.make,
            shards=declaration.shards,
            reads_as=dict if is_typed_dict(cls) else None,
        )
        self.open.append(cls)
        outer = self.open_hints, self.field
        for attribute in model.attributes:
            self.open_hints, self.field = [], f"{cls.__name__}.{attribute.name}"
            try:
                member = self.member(attribute, generic, scope)
            except _FieldRefused:
                raise
            except SchemaError as cause:
                raise _FieldRefused(f"{self.field} cannot be stored: {cause}") from cause.__cause__
            if member is not None:
                struct.members.append(member)
        self.open_hints, self.field = outer
        self.open.pop()
        return struct

    def member(
        self, attribute: Attribute, generic: Any, scope: Mapping[str, object]
    ) -> Member | None:
        if attribute.annotation is None:
            raise SchemaError("it has no annotation; give it one")
        annotation = evaluate(attribute.annotation, attribute.owner, scope)
        annotation = substituted(annotation, type_arguments(generic, attribute.owner))
        hint = self.evaluated(peel(annotation), scope)
        if hint.has(Transient):
            return None
        renamed = hint.marker(FieldName)
        name = renamed.name if renamed else attribute.name
        shape = self.shape(hint, scope)
        nullable = _is_nullable(hint, shape)
        member = Member(name, attribute.name, shape, nullable, attribute.default)
        member.literals = hint.literals
        is_optional = attribute.name in getattr(self.open[-1], "__optional_keys__", ())
        if hint.has(NotRequired) or (is_optional and not hint.has(Required)):
            # The null stands for an absent key, so `None` needs another form.
            member.shape, member.omits_null = or_null(shape) if nullable else shape, True
        return member

    def shape(self, hint: Hint, scope: Mapping[str, object], *, is_option: bool = False) -> Shape:
        if vector := hint.marker(VectorForm):
            shape: Shape = Scalar(FieldType.BYTES, vector)
        elif is_option:  # It cannot be referred back to, as that would put a union in a union.
            shape = self.single(hint.core, scope)
        else:
            shape = self.unmarked(hint, scope)
        if (narrow := hint.marker(Narrow)) and isinstance(shape, Scalar) and not vector:
            shape = Scalar(narrow.type)
        if hint.has(InRecord):
            if not isinstance(shape, Scalar) or hint.has(TypeName):
                raise SchemaError("only text, bytes, numbers and bools can be Inline, and unnamed")
        elif isinstance(shape, Scalar) and shape.type is FieldType.STRING:
            shape = referenced(shape)
        if (hash_key := hint.marker(HashKey)) and hash_key.paths:
            shape = _hashing_no_nulls(shape)
        if type_name := hint.marker(TypeName):
            shape = replace(referenced(shape), name=type_name.name)
        if hash_key:
            if not isinstance(shape, SetOf | MapOf):
                raise SchemaError("HashKey is for a set or a map; remove it")
            self.hash_keys[shape] = hash_key.paths, self.field
        return shape

    def unmarked(self, hint: Hint, scope: Mapping[str, object]) -> Shape:
        """An alias that contains itself needs a type to refer back to, and becomes a union."""
        for core, union in self.open_hints:
            if core == hint.core:
                union.name = union.name or hint.alias or f"{self.field.replace('.', '_')}_value"
                return union
        if len(self.open_hints) == MAX_DEPTH:
            raise too_deep(self.field)
        itself = UnionOf("")
        self.open_hints.append((hint.core, itself))
        shape = self.union(hint, scope) if hint.options else self.single(hint.core, scope)
        self.open_hints.pop()
        if not itself.name:
            return shape
        itself.options += (shape if isinstance(shape, UnionOf) else union_of([shape])).options
        return itself

    def union(self, hint: Hint, scope: Mapping[str, object]) -> Shape:
        named = [self.evaluated(option, scope) for option in hint.options]
        options = [option for it in named for option in it.options or [it]]
        shapes = [self.shape(option, scope, is_option=True) for option in options]
        json = [shape for shape in shapes if is_kind(shape, LogicalKind.JSON)]
        if len(json) > 1:
            shapes = [logical(LogicalKind.JSON), *shapes]
        union = union_of(shapes)
        return union if len(union.options) > 1 else shapes[0]

    def single(self, core: Any, scope: Mapping[str, object]) -> Shape:
        origin, arguments = get_origin(core) or core, get_args(core)
        if _is_any(core):
            return logical(LogicalKind.JSON)
        if origin in _LISTS and all(map(_is_any, arguments)):
            return replace(logical(LogicalKind.JSON), cls=list)
        if origin in _MAPS and (not arguments or _is_json_object(arguments)):
            return replace(logical(LogicalKind.JSON), cls=dict)
        if core is Self:
            return self.struct(self.open[-1], scope)
        if origin is Counter:
            return self.collection(dict[(*arguments, Any)[0], int], scope)  # type: ignore[misc]
        if not isinstance(origin, type):
            raise SchemaError(_why_not(core))
        if origin in (*_LISTS, *_SETS, *_MAPS, tuple, deque):
            return self.collection(core, scope)
        if shape := value_shape(origin):
            is_in_union = any(peel(outer).options for outer, _ in self.open_hints)
            if is_in_union and isinstance(shape, Logical) and shape.cls:
                shape.name = shape.cls.__name__  # As `String` it could not be told from a str.
            return shape
        if issubclass(origin, enum.Enum):
            # A pydantic model passes its settings on to the plain dataclasses inside it.
            owner = next((it for it in reversed(self.open) if is_pydantic(it)), self.open[-1])
            return Logical(type_name_of(origin), LogicalKind.ENUM, origin, holds_enum_values(owner))
        if model_of(origin):
            return self.struct(core, scope)
        raise SchemaError(_why_not(core))

    def collection(self, core: Any, scope: Mapping[str, object]) -> Reference:
        def item(annotation: object) -> tuple[Shape, bool]:
            hint = self.evaluated(peel(annotation), scope)
            shape = self.shape(hint, scope)
            return shape, _is_nullable(hint, shape)

        def member(annotation: object, *, is_hashed: bool = False) -> tuple[Shape, bool]:
            if is_hashed and peel(annotation).has(VectorForm):
                raise SchemaError("a Vector cannot be in a set or be a key; use a list, or bytes")
            shape, nullable = item(annotation)
            return or_null(shape) if nullable else shape, nullable

        origin = get_origin(core) or core
        arguments = get_args(core) or ((Any, ...) if origin is tuple else (Any,))
        if origin is tuple and arguments[1:] != (...,):
            return tuple_of([item(argument) for argument in arguments])
        if origin in _MAPS and len(arguments) == 2:
            (key, _), (value, nullable) = member(arguments[0], is_hashed=True), member(arguments[1])
            return replace(map_of(key, value), allows_null=nullable)
        if origin in _SETS and len(arguments) == 1:
            element, nullable = member(arguments[0], is_hashed=True)
            return replace(set_of(element, _SETS[origin]), allows_null=nullable)
        if origin is tuple or (origin in (*_LISTS, deque) and len(arguments) == 1):
            element, nullable = member(arguments[0])
            container = origin if origin in (tuple, deque) else list
            return replace(list_of(element, container), allows_null=nullable)
        raise SchemaError(_why_not(core))

    def evaluated(self, hint: Hint, scope: Mapping[str, object]) -> Hint:
        """Inside an alias, a name in quotes stays text until it is needed."""
        if not isinstance(hint.core, str | ForwardRef):
            return hint
        name = hint.core if isinstance(hint.core, str) else hint.core.__forward_arg__
        found = peel(evaluate(name, self.open[-1], scope))
        return found._replace(
            markers=found.markers + hint.markers,
            nullable=found.nullable or hint.nullable,
            alias=name if name.isidentifier() else hint.alias,
        )

    def finish(self, root: Struct) -> None:
        shapes = list(shapes_within([root]))
        structs = {it: it.model for it in shapes if isinstance(it, Struct) and it.model}
        for struct, cls in structs.items():
            struct.key = markers.declaration_of(cls).key
        # Twice, since a key may be spelt out with that of a type that has not had its turn.
        for struct, cls in [*reversed(structs.items())] * 2:
            struct.key = stored_key(struct, markers.declaration_of(cls).key)
        for shape in shapes:
            if isinstance(shape, SetOf | MapOf):
                shape.hash_key = self.hash_key(shape)
            elif isinstance(shape, UnionOf):
                name_by_tags(shape, [_tag_of(option.shape) for option in shape.options])

    def hash_key(self, shape: SetOf | MapOf) -> tuple[str, ...]:
        hashed = shape.element if isinstance(shape, SetOf) else shape.key
        if shape not in self.hash_keys:
            return default_hash_key(hashed)
        paths, field = self.hash_keys[shape]
        try:
            return stored_key(hashed, paths)
        except SchemaError as cause:
            raise SchemaError(f"{field} cannot be stored: {cause}") from None


def _hashing_no_nulls(shape: Shape) -> Shape:
    """`None` has no fields to be hashed by."""
    if isinstance(shape, SetOf):
        return replace(set_of(only_option(shape.element), shape.container), allows_null=False)
    if isinstance(shape, MapOf):
        return replace(map_of(only_option(shape.key), shape.value), allows_null=shape.allows_null)
    return shape


def _is_any(annotation: object) -> bool:
    hint = peel(annotation)
    return (hint.core in (Any, object) or is_any_json(hint.core)) and not hint.has(VectorForm)


def _is_json_object(arguments: tuple[Any, ...]) -> bool:
    key, value = arguments if len(arguments) == 2 else (None, None)
    return (peel(key).core is str or _is_any(key)) and _is_any(value)


def _is_nullable(hint: Hint, shape: Shape) -> bool:
    is_any = is_kind(shape, LogicalKind.JSON) and _is_any(hint.core)
    return hint.nullable or is_any or any(_is_any(option.core) for option in hint.options)


def _tag_of(shape: Shape) -> tuple[str, str] | None:
    if not isinstance(shape, Struct) or shape.model is None:
        return None
    tags = (
        (member.name, member.literals[0])
        for member in shape.members
        if len(member.literals) == 1 and type(member.literals[0]) is str
    )
    return declared_tag(shape.model) or next(tags, None)


def _why_not(core: Any) -> str:
    shown = core.__name__ if isinstance(core, type) else repr(core).replace("typing.", "")
    if way_out := _WAYS_OUT.get(getattr(get_origin(core) or core, "__name__", "")):
        return way_out
    if isinstance(core, type) and is_secret(core):
        return f"every reader could see a {shown}; declare it as str, or mark the field Transient"
    return (
        f"corrie has no stored form for {shown}; "
        f"convert it, make it {_KINDS_OF_MODEL}, or mark the field Transient"
    )
