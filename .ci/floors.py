"""Prints every dependency and extra of pyproject.toml, pinned to the least version it allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
requirements = set(project["dependencies"]).union(*project["optional-dependencies"].values())
for requirement in sorted(requirements):
    if requirement.startswith(f"{project['name']}["):
        continue
    if not (match := re.fullmatch(r"([^<>=]+)>=([\w.]+)(,.*)?", requirement)):
        sys.exit(f"pyproject.toml: {requirement} needs a floor, as in name>=1.2")
    print(f"{match[1]}=={match[2]}")
