"""Java Hollow, in one JVM that answers requests (see Oracle.java)."""

import json
import subprocess
from pathlib import Path

from tests.compat.dumps import dump, strict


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

    def close(self):
        self._process.communicate(timeout=30)


def assert_sees(view, state):
    assert strict(view["records"]) == dump(state), f"in version {state.version}"
    assert view["schema_hash"] == view["tags"]["hollow.schema.hash"]
