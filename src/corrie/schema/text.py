"""Hollow's schema text, written and read.

The printed form must be Java's to the byte, because the schema hash is taken over it. The parser
also takes a path that ends in `!`, which Java prints but cannot read. It does not look up targets
or keys: a schema may refer to a type that is declared elsewhere.
"""

from __future__ import annotations

import re
import struct

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_FIELDS, MAX_NAME_CHARS, MAX_TEXT_CHARS
from corrie.schema.murmur import murmur3
from corrie.schema.schemas import (
    Field,
    FieldType,
    ListSchema,
    MapSchema,
    ObjectSchema,
    Schema,
    Schemas,
    SetSchema,
)

_INLINE_TYPES = {kind.name.lower(): kind for kind in FieldType if kind is not FieldType.REFERENCE}

# All from U+00A0 on counts as a letter. As a range that is not negated, it is slow to compile.
_WORD = r"(?![0-9])(?:[A-Za-z0-9_$]|[^\x00-\x9f])++"
_NAME = re.compile(_WORD)
_PATH = re.compile(rf"{_WORD}(?:\.{_WORD})*+!?")
_BLANK = re.compile(r"(?:[ \t\r\n\f\ufeff]++|//[^\n]*+|/\*.*?\*/)*+", re.DOTALL)


def format_field(field: Field) -> str:
    return f"{field.target or field.type.name.lower()} {field.name}"


def format_schema(schema: Schema) -> str:
    match schema:
        case ObjectSchema(name, fields, key):
            lines = "".join(f"\t{format_field(field)};\n" for field in fields)
            return f"{name}{_format_paths('PrimaryKey', key)} {{\n{lines}}}"
        case ListSchema(name, element):
            return f"{name} List<{element}>;"
        case SetSchema(name, element, hash_key):
            return f"{name} Set<{element}>{_format_paths('HashKey', hash_key)};"
        case MapSchema(name, key_type, value_type, hash_key):
            return f"{name} Map<{key_type},{value_type}>{_format_paths('HashKey', hash_key)};"


def format_briefly(schema: Schema) -> str:
    """On one line, for a message."""
    return " ".join(format_schema(schema).split())


def format_schemas(schemas: Schemas) -> str:
    """All the schemas by name, with a blank line between them."""
    return "\n".join(f"{text}\n" for text in _printed_in_order(schemas))


def schema_hash(schemas: Schemas) -> int:
    """The value of the header tag `hollow.schema.hash`."""
    encoded = bytearray()
    for (unit,) in struct.iter_unpack(">H", _utf16("".join(_printed_in_order(schemas)))):
        # As in a STRING field: seven bits a byte, the most significant first.
        if unit >> 14:
            encoded.append(0x80 | unit >> 14)
        if unit >> 7:
            encoded.append(0x80 | unit >> 7 & 0x7F)
        encoded.append(unit & 0x7F)
    return murmur3(bytes(encoded))


def parse_schemas(text: str) -> dict[str, Schema]:
    if len(text) > MAX_TEXT_CHARS:
        raise SchemaError(
            f"the schema text has {len(text):,} characters, and the limit is {MAX_TEXT_CHARS:,}"
        )
    return _Parser(text).declarations()


def _format_paths(label: str, paths: tuple[str, ...]) -> str:
    return f" @{label}({', '.join(paths)})" if paths else ""


def _printed_in_order(schemas: Schemas) -> list[str]:
    # Java sorts by UTF-16 unit, which differs from Python's order beyond U+FFFF.
    return [format_schema(schemas[name]) for name in sorted(schemas, key=_utf16)]


def _utf16(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


class _Parser:
    """One pass with no recursion. `offset` is always at the start of a token, or at the end."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.move_to(0)

    def declarations(self) -> dict[str, Schema]:
        schemas: dict[str, Schema] = {}
        while self.offset < len(self.text):
            start = self.offset
            name = self.word(_NAME, "a type's name")
            if name in schemas:
                raise self.error(f"{name} is declared twice; remove one", start)
            schemas[name] = self.declaration(name)
        return schemas

    def declaration(self, name: str) -> Schema:
        schema: Schema
        if self.take("List"):
            schema = ListSchema(name, self.members(1)[0])
        elif self.take("Set"):
            schema = SetSchema(name, self.members(1)[0], self.paths("@HashKey"))
        elif self.take("Map"):
            key_type, value_type = self.members(2)
            schema = MapSchema(name, key_type, value_type, self.paths("@HashKey"))
        else:
            key = self.paths("@PrimaryKey")
            return ObjectSchema(name, self.fields(name), key)
        self.expect(";")
        return schema

    def fields(self, type_name: str) -> tuple[Field, ...]:
        fields: dict[str, Field] = {}
        self.expect("{")
        while not self.take("}"):
            start = self.offset
            kind = self.word(_NAME, "a field's type or '}'")
            name = self.word(_NAME, "a field's name")
            self.expect(";")
            if name in fields:
                raise self.error(f"{type_name}.{name} is declared twice; remove one", start)
            if len(fields) == MAX_FIELDS:
                raise self.error(f"{type_name} has more than {MAX_FIELDS:,} fields", start)
            if kind in _INLINE_TYPES:
                fields[name] = Field(name, _INLINE_TYPES[kind])
            else:
                fields[name] = Field(name, FieldType.REFERENCE, kind)
        return tuple(fields.values())

    def members(self, count: int) -> list[str]:
        names = []
        for position in range(count):
            self.expect("," if position else "<")
            names.append(self.word(_NAME, "a type's name"))
        self.expect(">")
        return names

    def paths(self, label: str) -> tuple[str, ...]:
        if not self.take(label):
            return ()
        self.expect("(")
        paths = [self.word(_PATH, "a field's path")]
        while self.take(","):
            paths.append(self.word(_PATH, "a field's path"))
        self.expect(")")
        return tuple(paths)

    def word(self, pattern: re.Pattern[str], wanted: str) -> str:
        found = pattern.match(self.text, self.offset)
        if found is None:
            raise self.unexpected(wanted)
        if len(found[0]) > MAX_NAME_CHARS:
            raise self.error(f"{wanted} has more than {MAX_NAME_CHARS:,} characters", self.offset)
        self.move_to(found.end())
        return found[0]

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.offset)
        if found:
            self.move_to(self.offset + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self.unexpected(repr(token))

    def move_to(self, offset: int) -> None:
        blank = _BLANK.match(self.text, offset)
        assert blank is not None
        self.offset = blank.end()
        if self.text.startswith("/*", self.offset):
            raise self.error("this comment never ends; close it with */", self.offset)

    def unexpected(self, wanted: str) -> SchemaError:
        word = _NAME.match(self.text, self.offset)
        found = word[0][:40] if word else self.text[self.offset : self.offset + 1]
        shown = repr(found) if found else "the end of the text"
        return self.error(f"expected {wanted}, found {shown}", self.offset)

    def error(self, cause: str, offset: int) -> SchemaError:
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return SchemaError(f"schema text, line {line}, column {column}: {cause}")
