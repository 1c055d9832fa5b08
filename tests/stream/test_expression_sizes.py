"""An expression that is small as written is either cheap or refused."""

import pytest

from corrie import UsageError
from corrie.stream import Rollup

COUNT = {"n": "count()"}


def doubling(first, count, form="{0} + {0}"):
    return {"x0": first, **{f"x{i + 1}": form.format(f"x{i}") for i in range(count)}}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fields": doubling("v", 40)}, r"R.fields.x\d+: .* over 250,000 terms"),
        ({"fields": doubling(repr("a" * 100_000), 12, "coalesce({0}, {0})")}, "250,000 terms"),
        ({"measures": doubling("count()", 40)}, r"R.measures.x\d+: .* over 250,000 terms"),
        ({"measures": dict(reversed(doubling("count()", 40).items()))}, "R.measures.x40: .* terms"),
        ({"where": f"v in {list(range(17_000))}"}, "R.where: .* at most 50,000 steps"),
        ({"where": f"v in {list(range(200_000))}"}, "R.where: .* at most 1,000,000 characters"),
    ],
    ids=["fields", "long text", "measures", "measures in reverse", "list", "characters"],
)
def test_what_is_too_large_is_refused_with_the_limit(settings, message):
    with pytest.raises(UsageError, match=message):
        Rollup("R", **{"measures": COUNT, **settings})


@pytest.mark.parametrize("form", ["({}) in [1, 2, 3]", "0 < ({}) < 2"])
def test_nested_comparisons_compile_each_part_once(place, form):
    where = "v"
    for _ in range(40):
        where = form.format(where)
    place.run(Rollup("R", where=where, measures=COUNT), [{"v": 1}, {"v": 7}])
    assert place.column("R", "n") == [1]


def test_large_expressions_within_the_limits_give_their_values(place):
    rollup = Rollup(
        "R",
        where=f"v in {list(range(1000))}",
        fields=doubling("v", 8),
        measures=doubling("sum(x8)", 2),
    )
    place.run(rollup, [{"v": 3}, {"v": 1000}])
    assert place.column("R", "x2") == [3 * 2**10]
