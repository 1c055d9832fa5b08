"""A process that a test drives: it runs each line of its input, and prints the result as JSON."""

import json
import sys
import traceback

PRELUDE = """
import os, pickle, resource, signal, time
import corrie
from tests.engine.films import Actor, Film

corrie.consumer.refresh.health._HEARTBEAT_WAIT_SECONDS = 60  # As in conftest.py.

def kilobytes(label):
    return next(int(x.split()[1]) for x in open('/proc/self/status') if x.startswith(label))

def mapped():
    return sorted({x.split()[5] for x in open('/proc/self/maps') if '/segment-' in x})
"""


def main():
    names = {}
    exec(PRELUDE, names)
    for line in sys.stdin:
        source = json.loads(line)
        try:
            try:
                code = compile(source, "<test>", "eval")
            except SyntaxError:
                code = compile(source, "<test>", "exec")
            answer = {"value": eval(code, names)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer, default=repr), flush=True)


if __name__ == "__main__":
    main()
