"""Java Hollow, in one JVM that answers requests (see Oracle.java)."""

import json
import subprocess
from pathlib import Path

from corrie.engine.blobs.header import aliases_in
from corrie.schema.schemas import ObjectSchema
from tests.compat.dumps import dump, strict

# Java sets every bit of a field that a delta lacks. In a float, that is a NaN but not its null.
_NULLS = (None, "NaN:ffffffff", "NaN:ffffffffffffffff")


class JavaError(Exception):
    pass


class Java:
    def __init__(self, jar, build_dir):
        sources = sorted(Path(__file__).parent.glob("*.java"))
        subprocess.run(["javac", "-nowarn", "-cp", jar, "-d", build_dir, *sources], check=True)
        options = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", f"-Djava.io.tmpdir={build_dir}"]
        self._process = subprocess.Popen(
            ["java", *options, "-cp", f"{jar}:{build_dir}", "Oracle"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def ask(self, request, store, *numbers):
        print(request, store, *numbers, sep="\t", file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        if "error" in reply:
            raise JavaError(reply["error"])
        return reply["result"]

    def walk(self, store, states):
        """Has Java go through the versions of `states` by deltas, and see their records in each.

        Returns what it saw.
        """
        views = self.ask("walk", store, *(state.version for state in states))
        for state, view in zip(states, views, strict=True):
            assert_sees(view, state)
        return views

    def check(self, store, states):
        """Has Java load each of `states` afresh, and walk through them forward and back."""
        for state in states[1:]:
            self.walk(store, [state])
        self.walk(store, [states[-1], *states[-2::-1]])
        return self.walk(store, states + states[-2::-1])

    def trail(self, store, states):
        """Has one consumer follow `states` across changes of schemas, and see no wrong value.

        Returns its records in each version.
        """
        views = self.ask("trail", store, *(state.version for state in states))
        for state, records in zip(states, views, strict=True):
            assert_sees_nothing_wrong(records, states[0], state)
        return views

    def close(self):
        self._process.communicate(timeout=30)


def assert_sees(view, state):
    assert strict(view["records"]) == dump(state), f"in version {state.version}"
    assert view["schema_hash"] == view["tags"]["hollow.schema.hash"]


def assert_sees_nothing_wrong(records, first, state):
    """A consumer that started at `first` has the right records, and each field is right or null.

    It may keep the last value of a number or of inline text whose field has been removed.
    """
    aliases, right = aliases_in(first.tags), dump(state)
    schemas = aliases.all_stored(first.schemas)
    names = {aliases.of_type(name): name for name in first.schemas}
    for name in records:
        assert records[name].keys() == right.get(name, {}).keys(), f"{name} in {state.version}"
    for name, ordinal in [(it, ordinal) for it in records for ordinal in records[it]]:
        where = f"{name} {ordinal} in version {state.version}"
        schema, record, wanted = schemas[name], records[name][ordinal], right[name][ordinal]
        if not isinstance(schema, ObjectSchema):
            assert json.dumps(record) == wanted, where
            continue
        wanted, now = json.loads(wanted), {it.name for it in state.schemas[names[name]].fields}
        for field, declared in zip(schema.fields, first.schemas[names[name]].fields, strict=True):
            value = record[field.name]
            if value not in _NULLS and (field.target or declared.name in now):
                assert repr(value) == repr(wanted.get(field.name)), f"{field.name} of {where}"
