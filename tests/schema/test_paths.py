import pytest

from corrie.errors import SchemaError
from corrie.schema.binding import bind
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.order import leaves_first
from corrie.schema.paths import key_parts, key_path
from corrie.schema.schemas import FieldType
from corrie.schema.shapes import LogicalKind
from corrie.schema.text import parse_schemas

SCHEMAS = parse_schemas("""
    Row @PrimaryKey(id.mostSigBits, id.leastSigBits, country, other.leastSigBits, pair!) {
        UUID id; UUID other; Country country; Pair pair; Names names; Loop loop; Gone gone; int n;
    }
    Country @PrimaryKey(code) { int dial; String code; }
    Pair { int a; int b; }
    Loop { Loop next; }
    Names List<String>;
    String { string value; }
    UUID { long mostSigBits; long leastSigBits; }
""")


def test_a_path_goes_on_by_the_primary_key_and_the_only_field_unless_told_to_stop():
    assert key_path(SCHEMAS, "Row", "country") == (("Row", 2), ("Country", 1), ("String", 0))
    assert key_path(SCHEMAS, "Row", "country!") == (("Row", 2),)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("nope", "Row has no field 'nope'"),
        ("", "Row has no field ''"),
        ("n.x", "n is a value"),
        ("pair", "it stops at Pair"),
        ("names", "Names is a collection"),
        ("gone", "Gone is not loaded"),
        ("loop", "more than 100 steps"),
    ],
)
def test_a_path_that_does_not_resolve_is_refused(path, cause):
    with pytest.raises(SchemaError, match=cause):
        key_path(SCHEMAS, "Row", path)


def test_all_the_paths_of_a_logical_value_are_one_part_of_the_key():
    whole, code, half, pair = key_parts(SCHEMAS, bind(SCHEMAS, "Row"))
    assert (whole.name, whole.shape.kind, len(whole.paths)) == ("id", LogicalKind.UUID, 2)
    assert (code.name, code.shape.type) == ("country.code", FieldType.STRING)
    assert (half.name, half.shape.type) == ("other.leastSigBits", FieldType.LONG)
    assert (pair.name, pair.shape.name) == ("pair", "Pair")


def test_types_come_after_those_they_refer_to():
    groups = leaves_first(parse_schemas("A { B b; C c; } B Map<C,C>; C {}"))
    assert groups == [(("C",), False), (("B",), False), (("A",), False)]


def test_types_that_refer_to_each_other_are_one_group():
    schemas = parse_schemas("Top { A a; } A { B b; } B List<C>; C { A a; D d; } D { D d; }")
    groups = [(sorted(names), is_recursive) for names, is_recursive in leaves_first(schemas)]
    assert groups == [(["D"], True), (["A", "B", "C"], True), (["Top"], False)]


def test_an_absent_target_and_deep_nesting_have_no_order():
    with pytest.raises(SchemaError, match="A refers to B"):
        leaves_first(parse_schemas("A { B b; }"))
    chain = "T0 {}" + "".join(f"T{n + 1} List<T{n}>;" for n in range(MAX_DEPTH))
    with pytest.raises(SchemaError, match="more than 100 deep"):
        leaves_first(parse_schemas(chain))
