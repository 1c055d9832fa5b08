"""Python classes for a dataset, which read it and can produce to it.

The classes give exactly the stored schemas. Names come from the data, so one is used as code only
if it is a plain identifier that nothing else needs; otherwise it stands in a string literal.
"""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterable

from corrie.engine.state import State
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import Field, FieldType, ObjectSchema, fields_of, targets
from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    Reference,
    Scalar,
    SetOf,
    Shape,
    Struct,
    UnionOf,
    Unloaded,
    Wrapper,
    is_alias,
    is_kind,
)
from corrie.schema.unions import union_of
from corrie.schema.wellknown import WRAPPER_NAMES, list_of, map_of, set_of, tuple_of
from corrie.tools.stored_forms import StoredForms, declared_options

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
    LogicalKind.TIME: "datetime.time",
    LogicalKind.JSON: "typing.Any",
    LogicalKind.WIDE_INTEGER: "int",
}
_JSON_MEMBER = "dict[str, typing.Any] | list[typing.Any] | None"
"""Any JSON value too. With `Any` for its members, a collection would be one JSON value itself."""
_MODULES = (
    "dataclasses",
    "datetime",
    "decimal",
    "enum",
    "msgspec",
    "typing",
    "typing_extensions",
    "uuid",
)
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
        self._forms = StoredForms(state, self._shapes)
        nested = {name for schema in self._schemas.values() for name in targets(schema)}
        self._hashed = self._all_hashed()
        with_class = [
            name
            for name, schema in self._schemas.items()
            if isinstance(schema, ObjectSchema) and (name not in nested or self._needs_class(name))
        ]
        aliases = [it for it in sorted(nested) if is_alias(self._shapes.reference(it))]
        names = _identifiers([*with_class, *aliases], {*_GLOBALS, *dir(builtins)}, "Type")
        self._classes = {name: names[name] for name in with_class}
        self._aliases = {name: names[name] for name in aliases}
        self._roots = set(self._schemas) - nested

    def source(self) -> str:
        blocks = [*map(self._class, self._leaves_first()), *map(self._alias, self._aliases)]
        body = "\n\n\n".join(blocks)
        code = re.sub(r"""(['"])(?:\\.|(?!\1).)*\1""", "", body)
        code += "".join(blocks[len(self._classes) :])  # An alias has its code in quotes.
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
        is_hashed = name in self._hashed
        is_dict = not is_hashed and self._forms.is_typed_dict(name)
        lines += self._heading(name, is_dict=is_dict)
        taken = {*_GLOBALS, *self._classes.values(), *self._aliases.values()}
        attributes = _identifiers([field.name for field in schema.fields], taken, "field")
        inherited = {
            field.name: field for base in self._forms.bases[name] for field in self._fields(base)
        }
        body = []
        for field in schema.fields:
            if inherited.get(field.name) == field and not self._forms.literal(name, field):
                continue
            markers = [] if attributes[field.name] == field.name else [f"FieldName({field.name!r})"]
            annotation = self._field(name, field, markers, is_hashed, ())
            if is_dict and (
                self._forms.has_nulls(name, field) or self._forms.stores_none(name, field)
            ):
                annotation = f"typing.NotRequired[{annotation}]"
            if inherited.get(field.name, field) != field:
                annotation += "  # type: ignore[assignment, unused-ignore]"
            body.append(f"    {attributes[field.name]}: {annotation}")
        return "\n".join(lines + (body or ["    pass"]))

    def _heading(self, name: str, *, is_dict: bool) -> list[str]:
        identifier, bases = (
            self._classes[name],
            [self._classes[it] for it in self._forms.bases[name]],
        )
        frozen = ["frozen=True"] if name in self._hashed else []
        if is_dict:
            return [f"class {identifier}(typing.TypedDict):"]
        # Only msgspec has tags that are not fields.
        if any(map(self._forms.outer_tag, self._forms.family(name))):
            tag = self._forms.outer_tag(name)
            tagged = [f"tag_field={tag[0]!r}", f"tag={tag[1]!r}"] if tag else []
            arguments = [*(bases or ["msgspec.Struct"]), *tagged, *frozen]
            return [f"class {identifier}({', '.join(arguments)}):"]
        return [
            f"@dataclasses.dataclass{_in_brackets(frozen)}",
            f"class {identifier}{_in_brackets(bases)}:",
        ]

    def _alias(self, name: str) -> str:
        union = self._shapes.reference(name)
        assert isinstance(union, UnionOf)
        options = self._options(union, name in self._hashed, ())
        # `None` is an option of the alias itself, as `Alias | None` would be another union.
        options += " | None" * self._forms.is_ever_none(union)
        identifier = self._aliases[name]
        # Python 3.11 has no `type` statement.
        return f"{identifier} = typing_extensions.TypeAliasType({identifier!r}, {options!r})"

    def _fields(self, name: str) -> tuple[Field, ...]:
        return fields_of(self._schemas[name])

    def _field(
        self, owner: str, field: Field, markers: list[str], is_hashed: bool, outer: tuple[str, ...]
    ) -> str:
        shape = self._shapes.field(field)
        if literal := self._forms.literal(owner, field):
            text = f"typing.Literal[{literal!r}]"
            annotation = _annotated(text if field.target else f"corrie.Inline[{text}]", markers)
        elif isinstance(shape, Scalar):
            is_text = shape.type is FieldType.STRING
            core = "corrie.Inline[str]" if is_text else _SCALARS[shape.type]
            annotation = _annotated(core, markers)
        elif isinstance(shape, Wrapper) and shape.scalar.type is not FieldType.STRING:
            markers = [f"TypeName({shape.name!r})", *markers]
            annotation = _annotated(_SCALARS[shape.scalar.type], markers)
        else:
            annotation = self._reference(shape, markers, is_hashed, outer)
        if self._forms.is_typed_dict(owner) and owner not in self._hashed:
            is_optional = self._forms.stores_none(owner, field)
        else:
            is_optional = self._forms.has_nulls(owner, field)
        has_none = annotation == "typing.Any" or field.target in self._aliases
        return annotation + " | None" * (is_optional and not has_none)

    def _reference(
        self, shape: Reference, markers: list[str], is_hashed: bool, outer: tuple[str, ...]
    ) -> str:
        def inner(member: Reference, is_key: bool = False) -> str:
            if is_kind(member, LogicalKind.JSON):
                return _JSON_MEMBER
            core = self._reference(member, [], is_hashed or is_key, within)
            is_optional = member.name not in self._aliases and self._forms.may_be_none(member)
            return core + " | None" * is_optional

        usual: Reference
        within = (*outer, shape.name)
        if isinstance(shape, Unloaded) or shape.name in outer:
            return _annotated("object", ["Transient"])
        if shape.name in self._aliases:
            core, usual = self._aliases[shape.name], Unloaded(self._aliases[shape.name])
        elif isinstance(shape, UnionOf):
            core, options = self._options(shape, is_hashed, within), declared_options(shape)
            usual = union_of(options) if len(options) > 1 else shape
        elif isinstance(shape, Struct) and shape.name not in self._classes:
            fields = self._fields(shape.name)
            items = [self._field(shape.name, it, [], is_hashed, within) for it in fields]
            core = f"tuple[{', '.join(items) or '()'}]"
            usual = tuple_of([(member.shape, False) for member in shape.members])
        elif isinstance(shape, Wrapper):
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

    def _options(self, union: UnionOf, is_hashed: bool, outer: tuple[str, ...]) -> str:
        options = (
            self._classes.get(it.name) or self._reference(it, [], is_hashed, outer)
            for it in declared_options(union)
        )
        return " | ".join(dict.fromkeys(options))

    def _is_usual_hash_key(self, shape: SetOf | MapOf, usual: Shape) -> bool:
        member = shape.element if isinstance(shape, SetOf) else shape.key
        # An enum type that is generated as a dataclass has a different default hash key from a real
        # enum.
        is_same_kind = not isinstance(member, Logical) or member.name not in self._classes
        is_same_kind = is_same_kind or bool(self._enums.get(member.name))
        return is_same_kind and shape.hash_key == getattr(usual, "hash_key", None)

    def _needs_class(self, name: str) -> bool:
        shape = self._shapes.reference(name)
        if isinstance(shape, Logical):
            return shape.kind is LogicalKind.ENUM
        if isinstance(shape, Wrapper):
            return name in self._forms.wrapped_options
        return isinstance(shape, Struct) and shape.reads_as is None

    def _enum_members(self, name: str) -> list[str]:
        """The names in the data, if the type is only an enum and all are valid member names."""
        shape, schema = self._shapes.reference(name), self._schemas[name]
        if not (isinstance(shape, Logical) and shape.kind is LogicalKind.ENUM):
            return []
        if len(fields_of(schema)) > 1:
            return []
        # `_name` is the stored field in which Hollow keeps an enum member's name.
        members = [record._name for record in self._state[name].records()]
        usable = (m and _is_plain(m) and m not in ("name", "value", "mro") for m in members)
        return sorted(set(members)) if all(usable) else []

    def _all_hashed(self) -> set[str]:
        """The types that are in a set or are a map's keys, and all that they hold."""
        shapes = map(self._shapes.reference, self._schemas)
        keys = (targets(self._schemas[s.name])[0] for s in shapes if isinstance(s, SetOf | MapOf))
        hashed = set(self._below(keys))
        # A class is frozen only if its bases and its subclasses are.
        while related := {it for name in hashed for it in self._forms.family(name)} - hashed:
            hashed.update(self._below(related))
        return hashed

    def _leaves_first(self) -> list[str]:
        """Annotations are text, so only a base must come before what needs it."""
        names = [name for name in self._below(self._classes) if name in self._classes]
        return sorted(names, key=lambda name: len(self._forms.ancestors(name)))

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


def _in_brackets(arguments: list[str]) -> str:
    return f"({', '.join(arguments)})" if arguments else ""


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
