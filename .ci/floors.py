"""Prints the dependencies and extras of pyproject.toml, each pinned to its least version."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
# Its client needs newer protobuf, gRPC and OpenTelemetry than the other extras do, and would hide
# their floors. It runs in a process of its own, so no code of corrie's meets those versions.
del extras["rocketmq"]
requirements = set(project["dependencies"]).union(*extras.values())
for requirement in sorted(requirements):
    if requirement.startswith(f"{project['name']}["):
        continue
    if not (match := re.fullmatch(r"([^<>=]+)>=([\w.]+)(,.*)?", requirement)):
        sys.exit(f"pyproject.toml: {requirement} needs a floor, as in name>=1.2")
    print(f"{match[1]}=={match[2]}")
