import contextlib
import json
from pathlib import Path
from random import Random

import pytest

from corrie.errors import SchemaError
from corrie.schema.limits import MAX_FIELDS, MAX_NAME_CHARS, MAX_TEXT_CHARS
from corrie.schema.murmur import murmur3
from corrie.schema.schemas import Field, FieldType, MapSchema, ObjectSchema
from corrie.schema.text import format_schemas, parse_schemas, schema_hash
from tests.rounds import rounds

VECTORS = Path(__file__).parents[1] / "compat" / "vectors"
JAVA_TEXTS = sorted(VECTORS.glob("*/schema.txt"))


@pytest.mark.parametrize("path", JAVA_TEXTS, ids=lambda path: path.parent.name)
def test_text_that_java_printed_is_read_and_printed_the_same(path):
    text = path.read_text("utf-8")
    assert format_schemas(parse_schemas(text)) == text


def test_the_schema_hash_is_javas():
    assert (murmur3(b""), murmur3(b"hello")) == (0x07C76CB7, 0x29FB3C0D)
    assert schema_hash(parse_schemas("String { string value; }")) == -1437474528
    non_ascii = parse_schemas((VECTORS / "02-text/schema.txt").read_text("utf-8"))
    tags = json.loads((VECTORS / "02-text/tags.json").read_text())
    assert {str(schema_hash(non_ascii))} == {t["hollow.schema.hash"] for t in tags.values()}


def test_comments_and_white_space_are_free():
    text = (
        "/* a\n */List@PrimaryKey(a.b!,c){Set a;// b\nstring c ;} M Map < A , B >@HashKey( x );//"
    )
    fields = (Field("a", FieldType.REFERENCE, "Set"), Field("c", FieldType.STRING))
    assert parse_schemas(text) == {
        "List": ObjectSchema("List", fields, ("a.b!", "c")),
        "M": MapSchema("M", "A", "B", ("x",)),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A {\n  int x\n}", "line 3, column 1: expected ';', found '}'"),
        ("A { int 1x; }", "line 1, column 9: expected a field's name"),
        ("A {", "found the end of the text"),
        ("A {}\n A {}", "line 2, column 2: A is declared twice"),
        ("A { int x; long x; }", "A.x is declared twice"),
        ("A List<B> @HashKey(x);", "expected ';'"),
        ("A @PrimaryKey() {}", "expected a field's path"),
        ("A {} /* b", "column 6: this comment never ends"),
    ],
)
def test_an_error_says_where_it_is(text, message):
    with pytest.raises(SchemaError, match=message):
        parse_schemas(text)


def test_oversized_text_is_refused():
    with pytest.raises(SchemaError, match="the limit is"):
        parse_schemas(" " * (MAX_TEXT_CHARS + 1))
    with pytest.raises(SchemaError, match="more than 10,000 characters"):
        parse_schemas("A" * (MAX_NAME_CHARS + 1) + " {}")
    with pytest.raises(SchemaError, match="more than 32,767 fields"):
        parse_schemas("A {" + "".join(f"int f{n};" for n in range(MAX_FIELDS + 1)) + "}")


@pytest.mark.soak
def test_damaged_text_is_refused_or_survives_printing():
    random = Random(1)
    texts = [path.read_text("utf-8") for path in JAVA_TEXTS]
    parsed = 0
    for _ in range(rounds(1_000, 200_000)):
        text = random.choice(texts)
        at = random.randrange(len(text))
        noise = "".join(random.choices("{}<>();,.!@/* \n\0a1é\ud800", k=random.randrange(3)))
        with contextlib.suppress(SchemaError):
            schemas = parse_schemas(text[:at] + noise + text[at + random.randrange(4) :])
            parsed += 1
            assert parse_schemas(format_schemas(schemas)) == schemas
    assert parsed > 100
