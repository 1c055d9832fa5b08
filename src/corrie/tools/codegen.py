"""Python classes for a dataset, which read it and can produce to it.

The classes give exactly the stored schemas. Names come from the data, so one is used as code only
if it is a plain identifier that nothing else needs; otherwise it stands in a string literal.
"""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterable

from corrie.engine.arrow import gathering
from corrie.engine.state import State
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import Field, FieldType, ObjectSchema, targets
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Unloaded,
    Wrapper,
)
from corrie.schema.wellknown import WRAPPER_NAMES, list_of, map_of, set_of

_SCALARS = {
    FieldType.INT: "corrie.Int32",
    FieldType.LONG: "int",
    FieldType.FLOAT: "corrie.Float32",
    FieldType.DOUBLE: "float",
    FieldType.BOOLEAN: "bool",
    FieldType.STRING: "str",
    FieldType.BYTES: "bytes",
}
_LOGICALS = {
    LogicalKind.DATETIME: "datetime.datetime",
    LogicalKind.DURATION: "datetime.timedelta",
    LogicalKind.DATE: "datetime.date",
    LogicalKind.DECIMAL: "decimal.Decimal",
    LogicalKind.UUID: "uuid.UUID",
}
_MODULES = ("dataclasses", "datetime", "decimal", "enum", "typing", "uuid")
_GLOBALS = {*_MODULES, "corrie", "annotations", "int", "float", "bool", "str", "bytes"}
_GLOBALS |= {"list", "tuple", "frozenset", "dict", "object"}


def python_source(state: State) -> str:
    """A field is optional if some record has a null in it, or if the type has no records."""
    return _Writer(state).source()


class _Writer:
    def __init__(self, state: State) -> None:
        self._state, self._schemas = state, state.schemas
        self._shapes = Recogniser(state.schemas)
        self._enums = {name: self._enum_members(name) for name in self._schemas}
        nested = {name for schema in self._schemas.values() for name in targets(schema)}
        self._hashed = self._all_hashed()
        with_class = [
            name
            for name, schema in self._schemas.items()
            if isinstance(schema, ObjectSchema) and (name not in nested or self._needs_class(name))
        ]
        self._classes = _identifiers(with_class, {*_GLOBALS, *dir(builtins)}, "Type")
        self._roots = set(self._schemas) - nested

    def source(self) -> str:
        body = "\n\n\n".join(map(self._class, self._leaves_first()))
        code = re.sub(r"""(['"])(?:\\.|(?!\1).)*\1""", "", body)
        imports = "".join(
            f"import {name}\n" for name in _MODULES if re.search(rf"\b{name}\.", code)
        )
        front = '"""Classes for a corrie dataset."""\n\nfrom __future__ import annotations\n\n'
        return f"{front}{imports}\nimport corrie\n\n\n{body}\n"

    def _class(self, name: str) -> str:
        schema, identifier = self._schemas[name], self._classes[name]
        assert isinstance(schema, ObjectSchema)
        settings = [f"name={name!r}"] if identifier != name else []
        if schema.key:
            settings.insert(0, f"key={schema.key[0] if len(schema.key) == 1 else schema.key!r}")
        lines = [f"@corrie.record({', '.join(settings)})"] if settings else []
        if (members := self._enums[name]) and name not in self._roots:
            lines.append(f"class {identifier}(enum.Enum):")
            return "\n".join(lines + [f"    {member} = {member!r}" for member in members])
        frozen = "(frozen=True)" if name in self._hashed else ""
        lines += [f"@dataclasses.dataclass{frozen}", f"class {identifier}:"]
        taken = _GLOBALS | set(self._classes.values())
        attributes = _identifiers([field.name for field in schema.fields], taken, "field")
        for position, field in enumerate(schema.fields):
            markers = [] if attributes[field.name] == field.name else [f"FieldName({field.name!r})"]
            annotation = self._field(field, markers, is_hashed=bool(frozen))
            optional = " | None" if self._has_nulls(name, position) else ""
            lines.append(f"    {attributes[field.name]}: {annotation}{optional}")
        return "\n".join(lines if schema.fields else [*lines, "    pass"])

    def _field(self, field: Field, markers: list[str], *, is_hashed: bool) -> str:
        shape = self._shapes.field(field)
        if isinstance(shape, Scalar):
            is_text = shape.type is FieldType.STRING
            return _annotated("corrie.Inline[str]" if is_text else _SCALARS[shape.type], markers)
        if isinstance(shape, Wrapper) and shape.scalar.type is not FieldType.STRING:
            return _annotated(_SCALARS[shape.scalar.type], [f"TypeName({shape.name!r})", *markers])
        return self._reference(shape, markers, is_hashed, ())

    def _reference(
        self, shape: Reference, markers: list[str], is_hashed: bool, outer: tuple[str, ...]
    ) -> str:
        def inner(member: Reference, is_key: bool = False) -> str:
            return self._reference(member, [], is_hashed or is_key, (*outer, shape.name))

        usual: Reference
        if isinstance(shape, Unloaded) or shape.name in outer:
            return _annotated("object", ["Transient"])
        if isinstance(shape, Wrapper):
            core, usual = _SCALARS[shape.scalar.type], Unloaded(WRAPPER_NAMES[shape.scalar.type])
        elif isinstance(shape, ListOf):
            element, usual = inner(shape.element), list_of(shape.element)
            core = f"tuple[{element}, ...]" if is_hashed else f"list[{element}]"
        elif isinstance(shape, SetOf):
            core, usual = f"frozenset[{inner(shape.element, True)}]", set_of(shape.element)
        elif isinstance(shape, MapOf):
            core = f"dict[{inner(shape.key, True)}, {inner(shape.value)}]"
            usual = map_of(shape.key, shape.value)
        else:
            is_known = isinstance(shape, Logical) and shape.name not in self._classes
            core = _LOGICALS[shape.kind] if isinstance(shape, Logical) and is_known else ""
            core, usual = core or self._classes[shape.name], shape
        if shape.name != usual.name:
            markers = [f"TypeName({shape.name!r})", *markers]
        if isinstance(shape, SetOf | MapOf) and not self._is_usual_hash_key(shape, usual):
            markers = [f"HashKey({', '.join(map(repr, shape.hash_key))})", *markers]
        return _annotated(core, markers)

    def _is_usual_hash_key(self, shape: SetOf | MapOf, usual: Shape) -> bool:
        member = shape.element if isinstance(shape, SetOf) else shape.key
        # An enum type that is generated as a dataclass has a different default hash key from a real
        # enum.
        is_same_kind = not isinstance(member, Logical) or member.name not in self._classes
        is_same_kind = is_same_kind or bool(self._enums.get(member.name))
        return is_same_kind and shape.hash_key == getattr(usual, "hash_key", None)

    def _needs_class(self, name: str) -> bool:
        shape = self._shapes.reference(name)
        return (
            shape.kind is LogicalKind.ENUM
            if isinstance(shape, Logical)
            else not isinstance(shape, Wrapper)
        )

    def _enum_members(self, name: str) -> list[str]:
        """The names in the data, if the type is only an enum and all are valid member names."""
        shape, schema = self._shapes.reference(name), self._schemas[name]
        if not (isinstance(shape, Logical) and shape.kind is LogicalKind.ENUM):
            return []
        if len(getattr(schema, "fields", ())) > 1:
            return []
        # `_name` is the stored field in which Hollow keeps an enum member's name.
        members = [record._name for record in self._state[name].records()]
        usable = (m and _is_plain(m) and m not in ("name", "value", "mro") for m in members)
        return sorted(set(members)) if all(usable) else []

    def _has_nulls(self, name: str, position: int) -> bool:
        stack = self._state.data.by_name[name]
        return not stack.count or gathering.count_nulls(stack, stack.ordinals(), position) > 0

    def _all_hashed(self) -> set[str]:
        """The types that are in a set or are a map's keys, and all that they hold."""
        shapes = map(self._shapes.reference, self._schemas)
        return set(
            self._below(
                targets(self._schemas[s.name])[0] for s in shapes if isinstance(s, SetOf | MapOf)
            )
        )

    def _leaves_first(self) -> list[str]:
        return [name for name in self._below(self._classes) if name in self._classes]

    def _below(self, names: Iterable[str]) -> list[str]:
        seen, ordered = set(), []

        def visit(name: str) -> None:
            if name in self._schemas and name not in seen:
                seen.add(name)
                for target in targets(self._schemas[name]):
                    visit(target)
                ordered.append(name)

        for name in names:
            visit(name)
        return ordered


def _annotated(core: str, markers: list[str]) -> str:
    marks = "".join(f", corrie.{marker}" for marker in markers)
    return f"typing.Annotated[{core}{marks}]" if markers else core


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)) and not keyword.iskeyword(name)


def _identifiers(names: list[str], taken: set[str], fallback: str) -> dict[str, str]:
    found = {name: name for name in names if _is_plain(name) and name not in taken}
    taken = taken | set(found)
    for name in names:
        if name not in found:
            identifier = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_") or fallback
            identifier = identifier if identifier[0].isalpha() else f"{fallback}_{identifier}"
            while identifier in taken or keyword.iskeyword(identifier):
                identifier += "_"
            taken.add(identifier)
            found[name] = identifier
    return found
