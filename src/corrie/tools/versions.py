"""The ways that people name a version: by its number, by steps back, or by a time."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.runtime.durations import seconds_in
from corrie.store.backends.opening import StoreLike, open_store
from corrie.store.errors import VersionError
from corrie.store.format.announcement import read_announcement
from corrie.store.format.head import published_head
from corrie.store.read.versions import VersionInfo, log
from corrie.tools.keys import parse_time

_FORMS = "a number, announced, latest, latest~2, or a time such as 2024-01-31T12:00 or '2h ago'"
_PRINTED_SECOND = re.compile(r":[0-9]{2}:[0-9]{2} UTC\Z")
_STEPS = re.compile(r"latest(?:~([0-9]{1,9}))?")


def find_version(store: StoreLike, name: str | int | datetime) -> int:
    """`latest` is the newest committed version, pinned or not. A time without a zone is UTC."""
    if isinstance(name, datetime):
        return _at(store, name)
    text = str(name).strip()
    if re.fullmatch(r"[0-9]{1,19}", text):
        return int(text)
    if text == "announced":
        with open_store(store) as opened:
            announcement = read_announcement(opened)
            return announcement.version if announcement else published_head(opened)[1]
    if steps := _STEPS.fullmatch(text):
        back = int(steps[1] or 0)
        versions = log(store, limit=back + 1)
        if back >= len(versions):
            raise VersionError(f"there is no {text}: the store holds {len(versions)} versions")
        return versions[back].version
    if (seconds := seconds_in(text.removesuffix(" ago"))) is not None:
        return _at(store, _ago(seconds))
    try:
        time = parse_time(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a version; give {_FORMS}") from None
    if _PRINTED_SECOND.search(text):  # The version that it was printed for began within it.
        time = time.replace(microsecond=999_999)
    return _at(store, time)


def _ago(seconds: float) -> datetime:
    """No version is older than the epoch, and a `datetime` does not go back for ever."""
    return datetime.fromtimestamp(max(0, env.time() - seconds), UTC)


def _at(store: StoreLike, time: datetime) -> int:
    """The version that was the newest at that time."""
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    limit = 16
    while True:
        versions: list[VersionInfo] = log(store, limit=limit)
        for info in versions:
            if info.time is not None and info.time <= time:
                return info.version
        if len(versions) < limit:
            first = versions[-1].time
            since = f"its first is from {first:%Y-%m-%d %H:%M:%S} UTC" if first else "none is dated"
            raise VersionError(f"the store has no version as old as {time.isoformat()}; {since}")
        limit *= 8
