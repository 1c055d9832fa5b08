"""A collector's config, with all the keys that `corrie collect` takes."""

from __future__ import annotations

from dataclasses import fields

from corrie.sources.files.options import FileOptions
from corrie.sources.live import running
from corrie.stream.config import Config, read_config

_FILE_KEYS = [field.name for field in fields(FileOptions)]


def read_collector_config(path: str) -> Config:
    return read_config(path, [*_FILE_KEYS, *running.KEYS])


def file_options_of(config: Config) -> FileOptions:
    return FileOptions(**{key: it for key, it in config.reading.items() if key in _FILE_KEYS})
