"""A pipeline from a TOML file, whose keys are the arguments of Pipeline, Rollup and Records."""

from __future__ import annotations

import codecs
import importlib
import inspect
import os
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrie.errors import UsageError
from corrie.stream.model.definitions import Records, Rollup
from corrie.stream.pipeline import Pipeline
from corrie.stream.settings import error_context, suggestion

_SECTIONS: dict[str, Callable[..., Rollup | Records]] = {"rollups": Rollup, "records": Records}
_PASTED = {
    "\u201c": "retype its curly quotes as straight ones",
    "\xa0": "retype its no-break spaces as plain ones",
    "```": "remove the lines with ```",
}
SETTINGS = dict(list(inspect.signature(Pipeline.__init__).parameters.items())[2:])


@dataclass(frozen=True)
class Config:
    name: str
    definitions: list[Rollup | Records]
    settings: Mapping[str, Any]
    reading: Mapping[str, Any]
    """The keys that say where events come from and how files are read."""

    def open(self) -> Pipeline:
        try:
            return Pipeline(self.definitions, **self.settings)
        except UsageError as error:
            raise UsageError(f"{self.name}: {error}") from error


def read_config(path: str | os.PathLike[str], reading: Collection[str] = ()) -> Config:
    """Reads a config file. Its relative paths start from the working directory.

    `reading` names the other top-level keys that the caller accepts.
    """
    try:
        return _config(os.fspath(path), _document(Path(path).read_bytes()), reading)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _document(data: bytes) -> dict[str, Any]:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeError:
        raise UsageError("it is not UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        hint = "".join(f"; {advice}" for mark, advice in _PASTED.items() if mark in text)
        raise UsageError(f"it is not valid TOML: {error}{hint}") from None


def _config(name: str, document: dict[str, Any], reading: Collection[str]) -> Config:
    check_keys(document, {**SETTINGS, **dict.fromkeys([*_SECTIONS, *reading])})
    given = {key: document.pop(key) for key in reading if key in document}
    definitions = []
    for section, kind in _SECTIONS.items():
        with error_context(section):
            tables = document.pop(section, {})
            if not isinstance(tables, dict) or not all(
                isinstance(t, dict) for t in tables.values()
            ):
                raise UsageError(f"give each one a name, in a heading such as [{section}.Calls]")
            definitions += [_definition(kind, *named, reading) for named in tables.items()]
    if not definitions:
        raise UsageError("there is nothing to collect; add a section such as [rollups.Calls]")
    for key in document.keys() & {"database", "publish", "announcer"}:
        if not isinstance(document[key], str) or not document[key]:
            raise UsageError(f"{key}: expected one path or URL, in quotes")
        document[key] = os.path.expanduser(document[key])
    return Config(name, definitions, document, given)


def _definition(
    kind: Callable[..., Rollup | Records],
    name: str,
    table: dict[str, Any],
    reading: Collection[str],
) -> Rollup | Records:
    with error_context(name):
        keys = dict(list(inspect.signature(kind).parameters.items())[1:])
        check_keys(table, keys, [*SETTINGS, *reading])
        if isinstance(functions := table.get("functions"), dict):
            table["functions"] = {key: _imported(key, it) for key, it in functions.items()}
    return kind(name, **table)


def check_keys(
    table: Mapping[str, Any],
    known: Mapping[str, inspect.Parameter | None],
    top: Collection[str] = (),
) -> None:
    """Refuses unknown keys, and missing keys whose parameter has no default."""
    for key in table:
        with error_context(key):
            if key not in known and key in top:
                raise UsageError("this belongs at the top of the file, before any [heading]")
            if key not in known:
                raise UsageError(f"there is no such setting; {suggestion(key, known)}")
    for key, parameter in known.items():
        with error_context(key):
            if key not in table and parameter and parameter.default is parameter.empty:
                raise UsageError("this setting is missing")


def _imported(key: str, target: object) -> object:
    module, _, name = str(target).partition(":")
    with error_context(f"functions.{key}"):
        try:
            return getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError, ValueError, TypeError) as error:
            raise UsageError(f'expected "module:Class" on PYTHONPATH, but {error}') from None
