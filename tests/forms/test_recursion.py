"""Types that contain themselves."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import pydantic
import pytest

import corrie
from tests.forms.support import publish, put, record_counts, row_of, state_of


class Leaf(pydantic.BaseModel):
    op: Literal["is"] = "is"
    value: int | str


class Both(pydantic.BaseModel):
    op: Literal["and"] = "and"
    rules: list[Rule]


class Negation(pydantic.BaseModel):
    op: Literal["not"] = "not"
    rule: Rule


Rule = Annotated[Leaf | Both | Negation, pydantic.Field(discriminator="op")]


@corrie.record(key="id")
class Price(pydantic.BaseModel):
    id: int
    when: Rule


@corrie.record(key="id")
@dataclass
class Category:
    id: int
    name: str = ""
    children: list[Category] = field(default_factory=list)


@dataclass
class Link:
    left: Link | None = None
    right: Link | None = None


def test_a_rule_tree_thirty_levels_deep_comes_back_equal(tmp_path):
    rule = Leaf(value=5)
    for level in range(30):
        rule = Negation(rule=rule) if level % 2 else Both(rules=[Leaf(value="5"), rule])
    price = Price(id=1, when=rule)
    version = publish(tmp_path, Price, [price])
    found = state_of(tmp_path)[Price][1]
    assert found == price and corrie.to_object(found) == price
    assert Price.model_validate_json(corrie.to_json(found)) == price
    assert publish(tmp_path, Price, [price.model_dump()]) == version


def test_equal_subtrees_are_stored_once_and_go_with_their_last_holder(tmp_path):
    shared = Both(rules=[Leaf(value=1), Negation(rule=Leaf(value=1))])
    prices = [
        Price(id=1, when=Negation(rule=shared)),
        Price(id=2, when=shared.model_copy(deep=True)),
    ]
    publish(tmp_path, Price, prices)
    counts = record_counts(tmp_path)
    assert (counts["Leaf"], counts["Both"], counts["Negation"]) == (1, 1, 2)
    put(tmp_path, Price, Price(id=1, when=Leaf(value=1)))
    assert record_counts(tmp_path)["Negation"] == 1
    with corrie.Producer(tmp_path, Price) as producer:
        producer.publish([], allow_empty=True)
    assert set(record_counts(tmp_path).values()) == {0}


def test_a_cycle_is_refused_with_its_path(tmp_path):
    root = Category(1, children=[Category(2), Category(3)])
    root.children[1].children.append(root)
    loop = {"a": []}
    loop["a"].append(loop)
    row = row_of(Any)
    with pytest.raises(corrie.DataError, match=r"children\[1\]\.children\[0\] of key 1 .* itself"):
        publish(tmp_path / "a", Category, [root])
    with pytest.raises(corrie.DataError, match=r"x\['a'\]\[0\] of key 1 .* contains itself"):
        publish(tmp_path / "b", row, [row(1, loop)])


def chain_of(length, width=1):
    link = None
    for _ in range(length):
        link = Link(link, link if width == 2 else None)
    return link


def test_the_limit_of_nesting(tmp_path):
    row = row_of(Link)
    publish(tmp_path, row, [row(1, chain_of(500))])
    assert corrie.to_json(state_of(tmp_path)[row][1]).count(b"left") == 500
    for link in (chain_of(501), chain_of(100_000), Link(part := chain_of(499), Link(part))):
        with pytest.raises(corrie.DataError, match=r"key 1 .* nested more than 500 deep") as raised:
            publish(tmp_path, row, [row(1, link)])
        assert len(str(raised.value)) < 800


def test_a_part_that_is_used_twice_on_each_level_is_walked_once(tmp_path):
    row = row_of(Link)
    first = publish(tmp_path, row, [row(1, chain_of(200, width=2))])
    assert record_counts(tmp_path)["Link"] == 200
    with corrie.Producer(tmp_path, row) as producer:
        assert producer.publish(producer.state[row].values()) == first
        producer.publish([row(1, Link())])
        producer.rollback(first)
    assert record_counts(tmp_path)["Link"] == 200


def test_putting_a_nested_record_changes_all_its_ancestors(tmp_path):
    publish(tmp_path, Category, [Category(1, "", [Category(2, "", [Category(3)]), Category(4)])])
    put(tmp_path, Category, Category(3, "new"))
    table = state_of(tmp_path)[Category]
    assert sorted(table) == [1, 2, 3, 4]
    assert table[1].children[0].children[0].name == "new"


def test_a_record_that_a_tree_holds_cannot_be_deleted_or_hold_its_old_self(tmp_path):
    publish(tmp_path, Category, [Category(1, "", [Category(2)])])
    with corrie.Producer(tmp_path, Category) as producer:
        with pytest.raises(corrie.DataError, match="key 1 holds it"), producer.update() as update:
            update.delete(Category, 2)
        with pytest.raises(corrie.DataError, match="key 2 has two"), producer.update() as update:
            update.put(Category(2, "new", [Category(2)]))
        with producer.update() as update:
            update.delete_all(Category, [2, 1])
    assert set(record_counts(tmp_path).values()) == {0}


@pytest.mark.parametrize("seed", range(5))
def test_random_changes_to_a_forest_leave_what_a_fresh_publish_does(tmp_path, seed):
    pick = random.Random(seed)
    nodes = [Category(key) for key in range(25)]

    def change(node):
        later = nodes[node.id + 1 :]
        node.name = pick.choice("abc")
        node.children = pick.sample(later, min(len(later), pick.randrange(3)))
        return node

    with corrie.Producer(tmp_path / "live", Category) as producer:
        producer.publish(map(change, reversed(nodes)))
        for step in range(12):
            changed = [change(node) for node in pick.sample(nodes, 3)]
            if step % 4 == 3:
                producer.publish(nodes)
                producer.compact()
            else:
                with producer.update() as update:
                    update.put_all(changed)
            assert dict(producer.state[Category]) == dict(enumerate(nodes))
    publish(tmp_path / "fresh", Category, nodes)
    assert record_counts(tmp_path / "live") == record_counts(tmp_path / "fresh")


def test_a_field_comes_and_is_kept_and_goes_within_a_tree(tmp_path):
    @corrie.record(key="id", name="Category")
    @dataclass
    class Ranked:
        id: int
        name: str = ""
        children: list[Ranked] = field(default_factory=list)
        rank: int = 7

    publish(tmp_path, Category, [Category(1, "", [Category(2)])])
    put(tmp_path, Ranked, Ranked(2, rank=1))
    assert state_of(tmp_path)[Ranked][1] == Ranked(1, "", [Ranked(2, rank=1)])
    put(tmp_path, Category, Category(1, "", [Category(2, "old class")]))
    assert state_of(tmp_path)[Ranked][1] == Ranked(1, "", [Ranked(2, "old class", rank=1)])
    publish(tmp_path, Category, [Category(1, "", [Category(2)])])
    assert corrie.to_dict(state_of(tmp_path)["Category"][2]) == vars(Category(2))


def test_written_schemas_that_contain_themselves(tmp_path):
    schemas = "Node @PrimaryKey(id) { long id; Nodes children; } Nodes List<Node>;"
    tree = {"id": 1, "children": [{"id": 2, "children": []}]}
    with corrie.Producer(tmp_path, schemas=schemas) as producer:
        producer.publish([tree])
    assert corrie.to_dict(state_of(tmp_path)["Node"][1]) == tree
