"""No stored name has two forms along a chain, and Python readers never see an alias."""

import io
import random
from dataclasses import make_dataclass
from typing import Annotated

import pytest
from click.testing import CliRunner

import corrie
from corrie import Consumer, Producer, blobs
from corrie.cli import main
from corrie.engine.blobs import reading
from corrie.schema.aliases import Aliases
from corrie.schema.schemas import ObjectSchema
from corrie.stream import Pipeline, Rollup
from tests.producer.movies import fresh, put, rows


def row_with(**fields):
    return corrie.record(make_dataclass("Row", [("id", int), *fields.items()]), key="id")


def publish(store, **values):
    """Publishes one record in a new producer, and returns the version."""
    cls = row_with(**{name: type(value) for name, value in values.items()})
    with Producer(store, cls) as producer:
        return producer.publish([cls(1, **values)])


@pytest.fixture
def stored_forms(monkeypatch):
    """Each name in a store's headers as Java reads it, with every form that it has had."""

    def forms_in(store):
        forms = {}
        with monkeypatch.context() as patch:
            patch.setattr(reading, "aliases_in", lambda tags: Aliases())
            for path in store.glob("header-*"):
                for name, it in blobs.read_header(io.BytesIO(path.read_bytes())).schemas.items():
                    is_object = isinstance(it, ObjectSchema)
                    forms.setdefault(name, set()).add("object" if is_object else it)
                    for field in it.fields if is_object else ():
                        forms.setdefault(f"{name}.{field.name}", set()).add(field)
        return forms

    return forms_in


def test_a_field_that_returns_with_another_type_is_stored_under_an_alias(tmp_path, stored_forms):
    first = publish(tmp_path, x=7)
    with Consumer(tmp_path, follow=False) as consumer:
        publish(tmp_path)
        second = publish(tmp_path, x=0.5)
        cls = row_with(x=float)
        with Producer(tmp_path, cls) as producer:
            put(producer, cls(2, 1.5))
        assert rows(consumer.refresh(), "Row") == {1: {"id": 1, "x": 0.5}, 2: {"id": 2, "x": 1.5}}
        assert consumer.state[cls].by("x")[1.5] == [cls(2, 1.5)]
        assert list(consumer.refresh(to=second)[cls]) == [1]
        assert consumer.refresh(to=first)["Row"][1].x == 7
    publish(tmp_path)
    publish(tmp_path, x=8)
    assert sorted(stored_forms(tmp_path)) == ["Row", "Row.id", "Row.x", "Row.x__2"]
    assert corrie.verify(tmp_path).problems == []


def test_retired_names_outlive_their_versions(tmp_path, stored_forms):
    publish(tmp_path, x=7)
    publish(tmp_path)
    corrie.clean(tmp_path, keep=1)
    assert "Row.x" not in stored_forms(tmp_path)
    publish(tmp_path, x=0.5)
    for flags, field in [([], "double x;"), (["--stored"], "double x__2;")]:
        assert field in CliRunner().invoke(main, ["schema", str(tmp_path), *flags]).output


def test_a_chain_that_has_no_list_of_retired_names_is_searched(tmp_path, stored_forms, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("corrie.store.format.tags.retired_tags", lambda retired, state_tag: {})
        publish(tmp_path, x=7)
        publish(tmp_path)
    publish(tmp_path, x=0.5)
    assert "Row.x__2" in stored_forms(tmp_path)


def test_more_retired_names_than_one_tag_holds(tmp_path, stored_forms):
    names = [f"{'f' * 200}{n}" for n in range(400)]
    publish(tmp_path, **dict.fromkeys(names, 1))
    publish(tmp_path)
    corrie.clean(tmp_path, keep=1)
    publish(tmp_path, **dict.fromkeys(names, 0.5))
    assert rows(fresh(tmp_path), "Row")[1] == {"id": 1, **dict.fromkeys(names, 0.5)}
    assert {f"Row.{name}__2" for name in names} <= stored_forms(tmp_path).keys()


def test_aliases_hold_in_shared_cached_and_filtered_consumers_and_in_plain_blobs(tmp_path):
    store = tmp_path / "store"
    for values in ({"x": 7, "y": 1}, {"y": 1}, {"x": "seven", "y": 1}):
        publish(store, **values)
    cls = row_with(x=str, y=int)
    settings = [{"shared": True, "cache_dir": tmp_path / "a"}, {"cache_dir": tmp_path / "b"}]
    consumers = [Consumer(store, follow=False, **it) for it in [*settings, {"include": "Row.x"}]]
    saved, delta = io.BytesIO(), io.BytesIO()
    blobs.write_snapshot(consumers[0].state, saved)
    blobs.Writer(cls, prior=consumers[0].state).write([cls(1, "nine", 1)], delta=delta)
    with Producer(store, cls, parts={"text": ["String"]}) as producer:
        put(producer, cls(1, "eight", 1))
    for consumer in consumers:
        with consumer:
            assert consumer.refresh()["Row"][1].x == "eight"
    state = blobs.read_snapshot(io.BytesIO(saved.getvalue()))
    assert blobs.apply_delta(state, io.BytesIO(delta.getvalue()))[cls][1].x == "nine"


def tag_of(kind):
    return corrie.record(make_dataclass("Tag", [("x", kind)], frozen=True), key="x")


def forms():
    number, text = tag_of(int), tag_of(str)
    return [
        (int, 7),
        (float, 0.5),
        (str, "a"),
        (Annotated[list[int], corrie.TypeName("Tag")], [1]),
        (Annotated[frozenset[str], corrie.TypeName("Tag")], {"a"}),
        (number, number(1)),
        (frozenset[text], {text("t")}),
        (dict[number, str], {number(2): "n"}),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_no_name_ever_has_two_forms(tmp_path, stored_forms, java_if_present, seed):
    chance, versions = random.Random(seed), []
    for _ in range(8):
        name, (kind, value) = chance.choice(["x", "x", "x__2"]), chance.choice(forms())
        cls = row_with(**{name: kind})
        with Producer(tmp_path, cls) as producer:
            versions.append(producer.publish([cls(1, value)]))
        assert fresh(tmp_path)[cls][1] == cls(1, value)
        if java_if_present:
            java_if_present.ask("walk", tmp_path, versions[-1])
        publish(tmp_path)
    assert {name: it for name, it in stored_forms(tmp_path).items() if len(it) > 1} == {}
    assert corrie.verify(tmp_path).problems == []


def test_a_rollups_sum_that_becomes_a_float(tmp_path, stored_forms, java_if_present):
    store, rollup = tmp_path / "store", Rollup("R", by=["k"], measures={"total": "sum(v)"})
    with Pipeline([rollup], database=tmp_path / "r.db", publish=store) as pipeline:
        for value in (7, 0.5):
            pipeline.add({"k": "a", "v": value})
            pipeline.flush()
    assert fresh(store)["R"]["a"].total == 7.5
    assert all(len(it) == 1 for it in stored_forms(store).values())
    if java_if_present:
        versions = [entry.version for entry in reversed(corrie.log(store))]
        [*_, running] = java_if_present.ask("walk", store, *versions)
        assert [it["total"] for it in running["records"]["R"].values()] == [None]
        [started] = java_if_present.ask("walk", store, versions[-1])
        assert [it["total__2"] for it in started["records"]["R"].values()] == [7.5]
