"""Writes the constraints under which CI installs, from the newest versions that fit together.

`make pins` runs it. There is one file for the main venv, and one for that of the floors.
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

CI = Path(__file__).parent
GROUPS = ["build", "test", "lint", "examples", "services", "agents", "spark", "wheel"]
HEADING = "# What CI installs, on Python 3.11. `make pins` writes this file.\n"


def pin(name: str, *installs: list[str]) -> None:
    """Each install is a list of pip's arguments. Where two differ, the first one holds."""
    versions: dict[str, str] = {}
    for arguments in installs:
        command = [sys.executable, "-m", "pip", "install", "-q", "--dry-run", "--ignore-installed"]
        report = subprocess.check_output([*command, "--report", "-", *arguments], cwd=CI.parent)
        for package in json.loads(report)["install"]:
            metadata = package["metadata"]
            versions.setdefault(re.sub(r"[._]", "-", metadata["name"].lower()), metadata["version"])
    lines = [f"{package}=={version}\n" for package, version in sorted(versions.items())]
    (CI / name).write_text(HEADING + "".join(lines))


project = tomllib.loads((CI.parent / "pyproject.toml").read_text())["project"]
floors = subprocess.check_output([sys.executable, CI / "floors.py"], text=True).split()
data = ["--no-deps", "--group=data"]
pin("constraints.txt", [*project["dependencies"], *(f"--group={it}" for it in GROUPS)], data)
pin("floor-constraints.txt", [*floors, "--group=floors"], data)
