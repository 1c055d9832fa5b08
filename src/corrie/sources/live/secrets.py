"""Settings that may be kept out of the config, in the environment or in a file."""

from __future__ import annotations

import os
from pathlib import Path

from corrie.errors import UsageError


def secret(given: object, noun: str) -> str:
    """`given` is the text itself, `{"file": path}` or `{"env": name}`."""
    match given:
        case str():
            return given
        case {"env": str(name), **rest} if not rest:
            if name not in os.environ:
                raise UsageError(f"the environment variable {name} is not set")
            return os.environ[name].strip()
        case {"file": str(path), **rest} if not rest:
            return read_file(path).decode(errors="replace").strip()
    raise UsageError(f'expected {noun} in quotes, {{ env = "NAME" }} or {{ file = "path" }}')


def read_file(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
