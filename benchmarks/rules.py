"""Pricing rules as trees of pydantic objects, beside the same trees in corrie."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

import corrie
from benchmarks.measuring import Figures, in_fresh_process, medians, rss_bytes, seconds
from benchmarks.report import Contest, contests, megabytes

COUNT = 200_000
_LEVELS = 4
_COUNTRIES = ["BR", "DE", "DK", "FR", "GB", "IN", "JP", "NO", "PT", "US"]
_ORDER = {"total": 5_000, "weight": 12.5, "customer": "c-17", "country": "NO"}


class Below(BaseModel):
    op: Literal["below"] = "below"
    attribute: str
    limit: int | float

    def matches(self, order: Mapping[str, Any]) -> bool:
        return bool(order[self.attribute] < self.limit)


class OneOf(BaseModel):
    op: Literal["one_of"] = "one_of"
    attribute: str
    values: list[str]

    def matches(self, order: Mapping[str, Any]) -> bool:
        return order[self.attribute] in self.values


class Not(BaseModel):
    op: Literal["not"] = "not"
    rule: Rule

    def matches(self, order: Mapping[str, Any]) -> bool:
        return not self.rule.matches(order)


class Group(BaseModel):
    op: Literal["all", "any"]
    rules: list[Rule]

    def matches(self, order: Mapping[str, Any]) -> bool:
        test = all if self.op == "all" else any
        return test(rule.matches(order) for rule in self.rules)


Rule = Annotated[Below | OneOf | Not | Group, Field(discriminator="op")]


@corrie.record(key="id")
class Price(BaseModel):
    id: int
    when: Rule
    attributes: dict[str, Any]


PEER = "pydantic objects"
ROWS = [
    Contest("one consumer's memory", "memory", PEER, "pydantic_memory", 0.2, megabytes),
    Contest("evaluate one rule", "evaluate", PEER, "pydantic_evaluate"),
    Contest("first publish", "publish", "pydantic's JSON of them", "pydantic_dump"),
]


def run(folder: Path) -> str:
    store = folder / "store"
    figures = in_fresh_process(_beside_pydantic, store) | in_fresh_process(_memory, store)
    return contests(ROWS, figures)


def _beside_pydantic(store: Path) -> Figures:
    before = rss_bytes()
    prices = {row["id"]: Price.model_validate(row) for row in _rows()}
    figures: Figures = {"pydantic_memory": rss_bytes() - before}
    with corrie.Producer(store, Price) as producer:
        figures["publish"] = seconds(lambda: producer.publish(prices.values()))
    with corrie.Consumer(store, follow=False) as consumer:
        table = consumer.state[Price]
        assert all(table[key] == prices[key] for key in range(0, COUNT, 20))
        assert _evaluate(table) == _evaluate(prices)
        rivals = {"evaluate": table, "pydantic_evaluate": prices}
        times = medians({name: partial(_evaluate, it) for name, it in rivals.items()}, rounds=3)
    figures["pydantic_dump"] = seconds(lambda: list(map(Price.model_dump_json, prices.values())))
    return figures | {name: total / COUNT for name, total in times.items()}


def _memory(store: Path) -> Figures:
    before = rss_bytes()
    with corrie.Consumer(store) as consumer:
        table = consumer.state[Price]
        assert sum(len(corrie.to_json(table[key])) for key in range(COUNT))
        return {"memory": rss_bytes() - before}


def _evaluate(prices: Mapping[int, Price]) -> int:
    return sum(prices[key].when.matches(_ORDER) for key in range(COUNT))


def _rows() -> Iterator[dict[str, Any]]:
    pick = random.Random(1)
    for key in range(COUNT):
        attributes = {"discount": pick.randrange(10_000) / 100, "campaign": f"k{key // 10}"}
        yield {"id": key, "when": _group(pick, _LEVELS), "attributes": attributes}


def _group(pick: random.Random, levels: int) -> dict[str, Any]:
    rules = [_rule(pick, levels - 1) for _ in range(pick.randint(2, 3))]
    return {"op": pick.choice(["all", "any"]), "rules": rules}


def _rule(pick: random.Random, levels: int) -> dict[str, Any]:
    """Most leaves are drawn from a million values, so that few subtrees repeat."""
    number = pick.randrange(1_000_000)
    match pick.randrange(7 if levels > 1 else 4):
        case 0:
            return {"op": "below", "attribute": "total", "limit": number}
        case 1:
            return {"op": "below", "attribute": "weight", "limit": number / 1000}
        case 2:
            return {"op": "one_of", "attribute": "customer", "values": [f"c-{number}"]}
        case 3:
            return {"op": "one_of", "attribute": "country", "values": pick.sample(_COUNTRIES, 3)}
        case 4:
            return {"op": "not", "rule": _rule(pick, levels - 1)}
    return _group(pick, levels)
