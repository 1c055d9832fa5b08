"""Runs mypy on code that a test has written."""

import subprocess
import sys


def check_types(*arguments):
    """In a process of its own, since mypy raises the recursion limit for all that comes after."""
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *arguments]
    result = subprocess.run([*command, "--config-file="], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
