import math
import random
from decimal import ROUND_HALF_EVEN, Decimal, localcontext

import pyarrow as pa
import pytest

import corrie
from corrie.stream import DatabaseError, Records, Rollup, query
from tests.stream.places import MINUTE, T0

BILLIONTH = Decimal("1e-9")


def money(**measures):
    return Rollup("R", types={"price": "decimal"}, measures=measures)


def only_row(place):
    [row] = place.published("R")
    return row


@pytest.mark.parametrize("form", ["float", "text", "Decimal", "Arrow", "float32"])
def test_money_is_summed_exactly_however_it_arrives(place, form):
    prices = [Decimal("0.10"), Decimal("0.20"), Decimal("19.99")] * 1000
    convert = {"float": float, "text": str, "float32": float}.get(form, Decimal)
    events = [{"price": convert(price), "quantity": 3} for price in prices]
    if form in ("Arrow", "float32"):
        events = pa.Table.from_pylist(events)
    if form == "float32":
        events = events.cast(pa.schema({"price": pa.float32(), "quantity": pa.int8()}))
    rollup = money(
        total="sum(price)", revenue="sum(price * quantity)", dear="count(where=price > 0.1)"
    )
    for _ in range(2):
        place.run(rollup, events)
    wanted = {"total": Decimal("40580"), "revenue": Decimal("121740"), "dear": 4000}
    assert only_row(place) == {"key": "all", **wanted}
    assert query(place.database, "R").to_pylist() == [wanted]
    assert Decimal(place.saved("R")[0]["total"]) == wanted["total"]


def test_digits_that_no_float_holds_are_kept(place):
    price = Decimal("1234567890123456789.01")
    with place.open(
        money(total="sum(price)"), Records("Kept", fields=["price"], types={"price": Decimal})
    ) as it:
        it.add({"price": price})
        it.add_all(pa.table({"price": [price]}))
    assert only_row(place)["total"] == 2 * price
    assert [Decimal(row["price"]) for row in place.saved("Kept")] == [price, price]


def test_arithmetic_on_decimals_is_that_of_python(place):
    chance = random.Random(1)
    texts = [
        "1e-10",
        "5e-10",
        "15e-10",
        "-.5",
        " 2. ",
        "+1E+3",
        "0." + "0" * 9 + "5" + "0" * 40 + "1",
    ]
    texts += [f"{chance.randint(-(10**15), 10**15)}e{chance.randint(-14, -7)}" for _ in range(300)]
    pairs = [(text, chance.choice(texts[3:6] + texts[7:])) for text in texts]
    operations = {
        "a + b": lambda a, b: a + b,
        "1 - a": lambda a, b: 1 - a,
        "a * b": lambda a, b: a * b,
        "a * 1.2": lambda a, b: a * Decimal("1.2"),
        "abs(-a)": lambda a, b: abs(a),
        "round(a, 2)": lambda a, b: round(a, 2),
        "a // b": lambda a, b: Decimal(math.floor(a / b)),
        "a % b": lambda a, b: a - b * math.floor(a / b),
        "a if a < b else 0": lambda a, b: a if a < b else Decimal(0),
        "decimal(str(int(a)))": lambda a, b: Decimal(int(a)),
    }
    measures = {f"m{i}": f"max({text})" for i, text in enumerate(operations)}
    rollup = Rollup("R", by="k", types={"a": "decimal", "b": "decimal"}, measures=measures)
    place.run(rollup, [{"k": k, "a": a, "b": b} for k, (a, b) in enumerate(pairs)])
    with localcontext(prec=80, rounding=ROUND_HALF_EVEN):
        for row, pair in zip(place.published("R"), pairs, strict=True):
            a, b = (Decimal(it).quantize(BILLIONTH) for it in pair)
            wanted = [it(a, b).quantize(BILLIONTH) for it in operations.values()]
            assert [row[name] for name in measures] == wanted, pair


def test_other_measures_take_decimals_and_bad_ones_are_skipped(place):
    measures = {
        "least": "min(price)",
        "average": "mean(price)",
        "p": "percentile(price, 100)",
        "kinds": "distinct(price)",
        "margin": "sum(price) - 1",
        "each": "sum(price) / count(price)",
    }
    prices = ["-1.50", -1.5, 9, "1,5", "1e19", "1e", "NaN", None]
    assert place.run(money(**measures), [{"price": it} for it in prices]).skipped >= 3
    assert list(only_row(place).values()) == ["all", Decimal("-1.5"), 2, 9, 2, Decimal(5), 2]


def test_a_float_sum_does_not_go_on_as_a_decimal_one(place):
    floats = Rollup("R", measures={"total": "sum(price)"})
    place.run(floats, [{"price": 0.1}])
    with pytest.raises(DatabaseError, match="give the measure a new name"):
        place.open(money(total="sum(price)"))
    with pytest.raises(corrie.UsageError, match="price is a decimal in one place"):
        place.open(floats, Rollup("Exact", types={"price": "decimal"}, measures=floats.measures))


@pytest.mark.parametrize("unit", [1, 0.25])
def test_a_weighted_event_counts_as_so_many_copies(place, unit):
    chance = random.Random(2)
    events = [
        {
            "t": T0 + i % 3 * MINUTE,
            "x": chance.choice([None, *range(100)]),
            "w": chance.choice([4, 8, 400]),
        }
        for i in range(300)
    ]
    measures = {
        "n": "count()",
        "large": "count(x, where=x > 50)",
        "total": "sum(x)",
        "exact": "sum(decimal(int(x)))",
        "average": "mean(x)",
        "p90": "percentile(x, 90)",
        "bins": "histogram(x, [10, 50])",
        "most": "max(x)",
        "kinds": "distinct(x)",
    }
    settings = {"time": "t", "every": "1m", "measures": measures}
    for half in (events[:100], events[100:]):
        place.run(Rollup("R", weight=f"w * {unit}", **settings), half)
    copies = place.another("copies")
    copies.run(Rollup("R", **settings), [it for it in events for _ in range(int(it["w"] * unit))])
    assert place.published("R_1m") == copies.published("R_1m")
    assert query(place.database, "R").to_pylist() == query(copies.database, "R").to_pylist()


def test_a_missing_weight_is_one_and_a_bad_one_rejects(place):
    rollup = Rollup("R", weight="w", measures={"n": "count()", "p": "percentile(x, 50)"})
    weights = [None, 2.5, 0, -1, "many", 2e9]
    place.run(rollup, [{"w": weight, "x": x} for x, weight in enumerate(weights)])
    assert place.rows("R") == [{"key": "all", "n": 3.5, "p": 1}]
    assert place.reasons() == ["R: w is not a weight, which is a number above 0 and up to 1e9"] * 4
    with pytest.raises(DatabaseError, match="was filled with weight = 'w'"):
        place.open(Rollup("R", measures=rollup.measures))


def test_a_path_into_a_computed_field_can_be_a_decimal(place):
    rollup = Rollup(
        "R",
        fields={"item": "order.item"},
        types={"item.price": "decimal"},
        measures={"total": "sum(item.price)"},
    )
    place.run(rollup, [{"order": {"item": {"price": 0.1}}}] * 3)
    assert place.published("R")[0]["total"] == Decimal("0.3")


def test_a_stored_decimal_that_is_too_large_is_damage(place):
    place.run(Rollup("R", types={"x": "decimal"}, measures={"least": "min(x)"}), [{"x": 1}])
    place.query(f'UPDATE "R" SET _state = {place.blob("01000708808080800800")}')
    with pytest.raises(DatabaseError, match="damaged"):
        query(place.database, "R")
