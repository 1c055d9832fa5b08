"""The manual's examples run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S))


def test_the_examples_of_consuming(tmp_path):
    code = examples("consuming.md", "python")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    assert (tmp_path / "two").exists()


def test_the_example_of_the_command_line(tmp_path):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    line = ["sh", "-ec", examples("cli.md", "sh")]
    output = subprocess.check_output(line, cwd=tmp_path, env=os.environ | path, text=True)
    assert '{"zip":"00501","town":"Holtsville","people":0}' in output
