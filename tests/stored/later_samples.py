"""What releases from 0.2.0 on have also stored. Add to this, but change nothing that is here."""

from dataclasses import dataclass, make_dataclass
from datetime import time
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from typing import Any

import corrie
from corrie.stream import Rollup


@dataclass(frozen=True)
class Condition:
    field: str
    parts: tuple["Condition", ...] = ()


@dataclass(frozen=True)
class Limit(Condition):
    most: Decimal = Decimal(0)


def rule_class(priority):
    fields = {
        "id": int,
        "priority": priority,
        "when": Condition,
        "value": int | float | str | None,
        "attrs": dict[str, Any],
        "weights": list[float | None],
        "pair": tuple[int, str],
        "opens": time,
        "path": PurePosixPath,
        "address": IPv4Address,
        "digest": int,
    }
    return corrie.record(make_dataclass("Rule", fields.items()), key="id")


NarrowRule, Rule = rule_class(corrie.Int32), rule_class(float)
"""The second retypes a field, which is then stored under an alias."""


def rule(cls, n):
    when = Condition("all", (Limit("price", (), Decimal(n) / 4), Condition(f"field {n % 2}")))
    return cls(
        *(n, n if cls is NarrowRule else n + 0.5, when, [5, 5.0, "5", None][n % 4]),
        *({"sizes": [n, None, {"é": True}]}, [n / 2, None], (n, "pair"), time(n, 30)),
        *(PurePosixPath(f"/rules/{n}"), IPv4Address(n), 2**64 - 1 - n),
    )


RULE_VERSIONS = [
    (NarrowRule, [rule(NarrowRule, n) for n in range(6)]),
    (Rule, [rule(Rule, n) for n in range(2, 8)]),
]
POSITION = "sample-2a"

SALES = Rollup(
    "Sale",
    by="brand",
    time="time",
    every=["1m", "1h"],
    last=["2m"],
    types={"price": "decimal"},
    weight="1 / sampled",
    publish_sketches=True,
    measures={
        "sales": "count()",
        "revenue": "sum(price)",
        "dearest": "max(price)",
        "p50": "percentile(price, 50)",
        "buyers": "distinct(buyer)",
    },
)


def sales(start, end):
    return [
        {
            "brand": f"brand {n % 3}",
            "time": 1_709_294_400_000 + n * 7919 % 120_000,
            "price": f"{n % 97}.{n % 100:02}",
            "sampled": [1, 0.5, 0.8][n % 3],
            "buyer": n % 40,
        }
        for n in range(start, end)
    ]
