"""Old and new classes take turns at one store."""

import enum
import logging
import uuid
from dataclasses import field, make_dataclass

import pyarrow as pa
import pytest

import corrie
from corrie import DataError, Producer, SchemaError
from tests.producer.movies import fresh, put, rows


def model(name, key=None, /, **fields):
    """A field is its type, or its type and `field(...)`."""
    members = [(n, *it) if isinstance(it, tuple) else (n, it) for n, it in fields.items()]
    return corrie.record(make_dataclass(name, members, frozen=True), key=key)


def warnings_in(caplog):
    return [it.getMessage() for it in caplog.records if it.levelno == logging.WARNING]


OldFlag = model("Flag", "name", name=str, on=bool)
NewFlag = model("Flag", "name", name=str, on=bool, owner=(str, field(default="nobody")))


@pytest.fixture
def store(tmp_path):
    with Producer(tmp_path, NewFlag) as producer:
        producer.publish([NewFlag("a", False, "ada"), NewFlag("b", False, "bo")])
    return tmp_path


def owners(store):
    return {name: row["owner"] for name, row in rows(fresh(store), "Flag").items()}


@pytest.mark.parametrize(
    "form",
    [
        lambda flags: flags,
        lambda flags: [vars(it) for it in flags],
        lambda flags: pa.Table.from_pylist([vars(it) for it in flags]),
    ],
    ids=["objects", "dicts", "arrow"],
)
def test_an_update_keeps_the_fields_that_its_class_lacks(store, caplog, form):
    with Producer(store, OldFlag) as producer:
        for name in "ac":
            with producer.update() as update:
                update.put_all(form([OldFlag(name, True)]))
        assert update.version == put(producer, OldFlag("b", False))
    assert owners(store) == {"a": "ada", "b": "bo", "c": None}
    assert fresh(store)[NewFlag]["a"] == NewFlag("a", True, "ada")
    [warning] = warnings_in(caplog)
    assert "Flag.owner" in warning and "kept" in warning
    assert not any(entry.schema_changed for entry in corrie.log(store))


def test_fields_are_kept_through_many_batches_and_a_delete_before_the_put(tmp_path):
    with Producer(tmp_path, NewFlag) as producer:
        producer.publish(NewFlag(str(n), False, f"o{n}") for n in range(15_000))
    with Producer(tmp_path, OldFlag) as producer, producer.update() as update:
        update.delete(OldFlag, "7")
        update.put_all(OldFlag(str(n), True) for n in range(15_000))
    assert owners(tmp_path) == {str(n): f"o{n}" for n in range(15_000)}


def test_narrower_schemas_and_alter_keep_fields_in_an_update_too(store):
    text = "Flag @PrimaryKey(name) { String name; boolean on; } String { string value; }"
    with Producer(store, schemas=text) as producer:
        put(producer, {"name": "a", "on": True})
    with Producer(store) as producer, producer.update() as update:
        update.put_all([{"name": "b", "on": True}], alter=True)
    assert set(fresh(store)[NewFlag].values()) == {
        NewFlag("a", True, "ada"),
        NewFlag("b", True, "bo"),
    }


def nested(**more):
    rule = model("Rule", op=str, **more)
    user = model("User", "id", id=int, name=str, **more)
    members = {"rules": list[rule], "tags": frozenset[rule], "by": dict[str, rule]}
    return rule, user, model("Flag", "id", id=int, rule=rule, user=user, **members)


def test_nested_records_keep_their_fields(tmp_path):
    rule, user, flag = nested(note=list[str])
    a, b, c = (rule(op, (op.upper(),)) for op in "abc")
    ada = user(1, "Ada", ("x",))
    with Producer(tmp_path, flag) as producer:
        producer.publish([flag(n, a, ada, [a, b, c], {a, b}, {"k": a, "l": b}) for n in (1, 2)])
    rule, user, flag = nested()
    a, b, c, d = map(rule, "abcd")
    with Producer(tmp_path, flag) as producer:
        put(producer, flag(1, d, user(1, "Ada"), [b, a, d, d], {b, d}, {"l": d, "m": a}))
        put(producer, user(1, "Ada L."))

    def notes(members):
        return [(it["op"], it["note"]) for it in members]

    found = rows(fresh(tmp_path), "Flag")[1]
    assert found["user"] == {"id": 1, "name": "Ada L.", "note": ["x"]}
    assert found["rule"] == {"op": "d", "note": ["A"]}
    assert notes(found["rules"]) == [("b", ["B"]), ("a", ["A"]), ("d", ["C"]), ("d", None)]
    assert notes(found["tags"]) == [("b", ["B"]), ("d", None)]
    assert notes(found["by"].values()) == [("d", ["B"]), ("a", None)]
    assert corrie.verify(tmp_path).ok


def test_publishing_one_root_keeps_the_fields_of_the_others_and_of_shared_types(tmp_path):
    def models(**more):
        user = model("User", "id", id=int, **more)
        return (
            user,
            model("Flag", "id", id=int, by=user, **more),
            model("Team", "id", id=int, by=user),
        )

    user, flag, team = models(note=str)
    with Producer(tmp_path, flag, team) as producer:
        producer.publish([flag(1, user(1, "u"), "f")])
        producer.publish([team(1, user(1, "u"))])
    user, flag, team = models()
    with Producer(tmp_path, flag, team) as producer:
        producer.publish([team(2, user(1))])
    shared = {"id": 1, "note": "u"}
    assert rows(fresh(tmp_path), "Flag") == {1: {"id": 1, "by": shared, "note": "f"}}
    assert rows(fresh(tmp_path), "Team") == {2: {"id": 2, "by": shared}}


@pytest.mark.parametrize("how", ["publish", "cycle"])
def test_giving_all_of_a_type_removes_the_field_with_a_warning(store, caplog, how):
    with Producer(store, OldFlag) as producer:
        if how == "publish":
            producer.publish([OldFlag("a", True)])
        else:
            with producer.cycle() as cycle:
                cycle.add(OldFlag("a", True))
        put(producer, OldFlag("b", True))
    assert rows(fresh(store), "Flag")["a"] == {"name": "a", "on": True}
    [warning] = warnings_in(caplog)
    assert "Flag.owner is removed" in warning


def test_a_publish_that_fails_removes_nothing(store):
    with Producer(store, OldFlag) as producer:
        with pytest.raises(DataError):
            producer.publish([OldFlag("a", "yes")])
        put(producer, OldFlag("a", True))
    assert owners(store) == {"a": "ada", "b": "bo"}


@pytest.mark.parametrize("classes", [[OldFlag], []], ids=["class", "no class"])
def test_drop_removes_a_field_in_silence_and_can_be_repeated(store, caplog, classes):
    for _ in range(2):
        with Producer(store, *classes, drop=["Flag.owner"]) as producer:
            put(producer)
    assert rows(fresh(store), "Flag")["a"] == {"name": "a", "on": False}
    assert (len(corrie.log(store)), warnings_in(caplog)) == (2, [])
    with pytest.raises(SchemaError, match=r"Flag\.owner is both given and in drop="):
        Producer(store, NewFlag, drop=["Flag.owner"])


def test_a_rollback_by_old_code_brings_back_the_newer_fields_values(store):
    with Producer(store, NewFlag) as producer:
        first = producer.version
        put(producer, NewFlag("a", True, "cy"))
    with Producer(store, OldFlag) as producer:
        producer.rollback(first)
        put(producer, OldFlag("a", True))
    assert owners(store) == {"a": "ada", "b": "bo"}


class Level(enum.Enum):
    LOW = 1


def test_an_added_field_takes_its_default_in_the_other_records(store, caplog):
    limit = model("Limit", n=int)
    wider = model(
        "Flag",
        "name",
        name=str,
        on=bool,
        share=(float | None, field(default=0.5)),
        text=(corrie.Inline[str], field(default="-")),
        level=(Level, field(default=Level.LOW)),
        limits=(list[limit], field(default_factory=lambda: [limit(3)])),
        token=(uuid.UUID, field(default_factory=uuid.uuid4)),
        note=(str | None, field(default=None)),
    )
    with Producer(store, wider) as producer:
        put(producer, wider("a", False, None))
    found = rows(fresh(store), "Flag")
    assert found["a"].pop("token") != found["b"].pop("token")
    defaults = {"on": False, "text": "-", "level": "LOW", "limits": [{"n": 3}], "note": None}
    assert found == {
        "a": {"name": "a", "share": None, "owner": "ada", **defaults},
        "b": {"name": "b", "share": 0.5, "owner": "bo", **defaults},
    }
    assert [it for it in warnings_in(caplog) if "owner" not in it] == []
    assert corrie.verify(store).ok


def test_defaults_reach_nested_records_but_not_those_that_the_update_gives(tmp_path):
    rule, user, flag = nested()
    a = rule("a")
    with Producer(tmp_path, flag) as producer:
        producer.publish(flag(n, a, user(n % 2, "U"), [a], {a}, {"k": a}) for n in range(5000))
    rule, user, flag = nested(note=(str | None, field(default="none")))
    bare, a = rule("a", None), rule("a")
    given = flag(0, bare, user(0, "U", "given"), [bare, a], set(), {})
    with Producer(tmp_path, flag) as producer:
        with pytest.raises(DataError):
            put(producer, given, flag(1, a, None, [], set(), {}))
        put(producer, given)
    table = fresh(tmp_path)[flag]
    assert table[0] == given
    assert table[4998] == flag(4998, a, user(0, "U", "given"), [a], {a}, {"k": a})
    assert table[4999].user == user(1, "U", "none")
    assert len(fresh(tmp_path)[rule]) == 2
    assert corrie.verify(tmp_path).ok


def test_an_added_field_without_a_default_is_null_with_a_warning(store, caplog):
    wider = model("Flag", "name", name=str, on=bool, owner=str, team=str)
    with Producer(store, wider) as producer:
        put(producer, wider("a", True, "ada", "web"))
    assert rows(fresh(store), "Flag")["b"]["team"] is None
    [warning] = warnings_in(caplog)
    assert "Flag.team is new and has no default" in warning


def test_a_field_without_a_default_is_warned_of_beside_one_that_has_a_default(store, caplog):
    fields = {"owner": str, "team": str, "share": (int, field(default=1))}
    wider = model("Flag", "name", name=str, on=bool, **fields)
    with Producer(store, wider) as producer:
        put(producer, wider("a", True, "ada", "web"))
    [warning] = warnings_in(caplog)
    assert "Flag.team is new and has no default" in warning


def test_records_that_put_if_absent_passes_over_do_not_displace_defaults(tmp_path):
    def models(**more):
        user = model("User", "id", id=int, name=str, **more)
        return user, model("Flag", "id", id=int, user=user, **more)

    user, flag = models()
    with Producer(tmp_path, flag) as producer:
        producer.publish([flag(n, user(n, "U")) for n in (1, 2)])
    user, flag = models(note=(str | None, field(default="none")))
    with Producer(tmp_path, flag) as producer, producer.update() as update:
        update.put_if_absent(flag(1, user(1, "U", "ignored"), "ignored"))
        update.put_if_absent(flag(2, user(2, "V", "ignored"), "ignored"))
    assert dict(fresh(tmp_path)[flag]) == {n: flag(n, user(n, "U")) for n in (1, 2)}


def test_deleting_by_a_key_that_the_stored_records_do_not_have_yet_is_refused(store):
    fields = {"owner": str, "zone": (int, field(default=0))}
    zoned = model("Flag", ("name", "zone"), name=str, on=bool, **fields)
    with Producer(store, zoned) as producer:
        with pytest.raises(corrie.UsageError, match=r"Flag\.zone"), producer.update() as update:
            update.delete(zoned, ("a", 0))
        put(producer)
        with producer.update() as update:
            update.delete(zoned, ("a", 0))
    assert owners(store) == {("b", 0): "bo"}


def test_a_record_in_a_kept_field_takes_the_default_of_a_new_field(tmp_path):
    user = model("User", "id", id=int)
    flag = model("Flag", "id", id=int, user=user, reviewers=list[user])
    with Producer(tmp_path, flag) as producer:
        producer.publish([flag(1, user(1), [user(1), user(2)])])
    user = model("User", "id", id=int, note=(str | None, field(default="none")))
    flag = model("Flag", "id", id=int, user=user)
    with Producer(tmp_path, flag) as producer:
        put(producer, flag(1, user(1, "given")))
    reviewers = rows(fresh(tmp_path), "Flag")[1]["reviewers"]
    assert reviewers == [{"id": 1, "note": "given"}, {"id": 2, "note": "none"}]
    assert corrie.verify(tmp_path).ok


def test_a_new_field_is_not_warned_of_if_every_record_is_put(store, caplog):
    fields = {"owner": str, "team": str | None, "share": (int, field(default=1))}
    wider = model("Flag", "name", name=str, on=bool, **fields)
    with Producer(store, wider) as producer:
        put(producer, wider("a", False, "ada", None), wider("b", False, "bo", None))
    assert warnings_in(caplog) == []
