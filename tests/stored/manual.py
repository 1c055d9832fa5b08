"""A manual's examples, which every later release must still run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_WITH_COMMANDS = ("cli.md", "tutorial.md")
"""The other pages' commands need files or servers that are not given."""


def blocks_of(page):
    """The language and the text of each example that runs by itself."""
    languages = ("python", "sh") if page.name in _WITH_COMMANDS else ("python",)
    return [it for it in _BLOCK.findall(page.read_text()) if it[0] in languages]


def run_examples(page, folder):
    """Each step of the tutorial is a program of its own. Any other page's Python is one program."""
    steps = blocks_of(page)
    if page.name not in _WITH_COMMANDS:
        steps = [("python", "\n".join(text for _, text in steps))]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environ, output = os.environ | {"PATH": path, "TMPDIR": str(folder)}, ""
    for language, text in steps:
        (script := folder / "example").write_text(text)
        command = [*{"python": [sys.executable], "sh": ["sh", "-e"]}[language], script]
        run = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        output += run.stdout
    return output


def keep_examples(pages, target):
    target.mkdir(parents=True)
    for page in filter(blocks_of, pages):
        blocks = (f"```{language}\n{text}```\n" for language, text in blocks_of(page))
        (target / page.name).write_text("\n".join(blocks))
