"""Runs import-linter on the Python and the Cython.

It reads only Python. So it gets a copy of the package in which each Cython module is a Python
file with the same imports.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
IMPORT = re.compile(r"^\s*(?:from|c?import) (corrie[\w.]*)", re.MULTILINE)

with tempfile.TemporaryDirectory() as folder:
    package = Path(folder, "corrie")
    shutil.copytree(ROOT / "src" / "corrie", package, ignore=shutil.ignore_patterns("*.so"))
    for source in [*package.rglob("*.pyx"), *package.rglob("*.pxd")]:
        with source.with_suffix(".py").open("a") as twin:
            twin.writelines(f"import {name}\n" for name in IMPORT.findall(source.read_text()))
    shutil.copy(ROOT / "pyproject.toml", folder)
    sys.exit(subprocess.call([Path(sys.executable).with_name("lint-imports")], cwd=folder))
