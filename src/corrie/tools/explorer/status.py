"""The one status of a page. Only data that is announced, loaded and being produced is live."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from corrie.consumer.refresh.health import producer_condition
from corrie.engine.state import State
from corrie.metrics import age_seconds
from corrie.runtime import env
from corrie.tools.explorer.explored import Look
from corrie.tools.explorer.request import link
from corrie.tools.explorer.texts import counted, span_text

_MAX_LIVE_LAG_SECONDS = 15.0


@dataclass(frozen=True)
class PageStatus:
    word: str
    tone: Literal["good", "held", "bad"]
    detail: str
    links: tuple[tuple[str, str], ...] = ()
    """Each with its text and its address."""


def status_of(look: Look, fixed: Collection[int]) -> PageStatus:
    """`fixed` has the versions that the page's address names."""
    first, *others = [*_troubles(look, fixed)] or [_live(look)]
    shown = "" if fixed or look.state is None else _version_text(look.state)
    detail = " ".join(filter(None, (first.detail, *(it.detail for it in others), shown)))
    return replace(first, detail=detail, links=sum((it.links for it in others), first.links))


def stamp_of(look: Look, fixed: Collection[int]) -> str:
    """It changes whenever the rest of a page may have."""
    head, state = look.head, look.state
    loaded = None if state is None else (state.version, state.state_tag)
    if head is None:
        return f"away {loaded}"
    if fixed:
        is_cleaned, is_newest = min(fixed) < (head.oldest or 0), head.version in fixed
        return f"fixed {look.chain} {head.pin} {state is None} {is_cleaned} {is_newest}"
    return f"{loaded} {head.version} {head.pin} {head.oldest}"


def lag_seconds(look: Look) -> float | None:
    """Of a replicator. One that no longer reports has fallen behind since by as much."""
    heartbeat, now = look.heartbeat, env.time()
    if heartbeat is None or heartbeat.lag_seconds is None:
        return None
    return heartbeat.lag_seconds + (0 if heartbeat.is_alive(now) else now - heartbeat.time)


def _troubles(look: Look, fixed: Collection[int]) -> Iterator[PageStatus]:
    """The gravest first."""
    head = look.head
    if head is None:
        detail = f"The store cannot be read, so this page may be out of date: {look.problem}."
        yield PageStatus("unreachable", "bad", detail)
        return
    if look.state is None:
        yield PageStatus("waiting", "held", f"{look.problem or 'Nothing is published yet'}.")
        return
    if fixed:
        versions = " and ".join(map(str, fixed))
        yield PageStatus("held at a version", "held", f"This page stays at {versions}.")
    elif look.problem is not None:
        yield PageStatus("behind", "bad", f"Another version is announced: {look.problem}.")
    if head.pin is not None:
        yield _pinned(look, head.pin, head.version)
    if not fixed:
        yield from _producer_troubles(look)


def _pinned(look: Look, pin: int, newest: int | None) -> PageStatus:
    if pin == newest:
        return PageStatus("pinned", "held", f"Consumers are pinned to {pin}, which is the newest.")
    how_far = f"{counted(look.held_back, 'version')} " if look.held_back else ""
    detail = f"Consumers are pinned to {pin}, {how_far}behind the newest."
    changes = "What unpinning would bring", link("diff", **{"from": pin, "to": newest})
    return PageStatus("pinned", "held", detail, (changes,))


def _producer_troubles(look: Look) -> Iterator[PageStatus]:
    heartbeat, now = look.heartbeat, env.time()
    if heartbeat is None:
        return
    condition, since = producer_condition(heartbeat, now), span_text(now - heartbeat.time)
    if condition == "stopped":
        yield PageStatus("producer silent", "held", f"The producer was closed {since} ago.")
    elif condition == "silent":
        detail = f"The producer on {heartbeat.host} has given no sign for {since}."
        yield PageStatus("producer silent", "bad", detail)
    elif condition == "failing":
        detail = f"The producer's last {counted(heartbeat.failures, 'cycle')} failed."
        yield PageStatus("producer failing", "bad", detail)
    elif (lag := lag_seconds(look) or 0) > _MAX_LIVE_LAG_SECONDS:
        yield PageStatus("behind", "bad", f"The replicator is {span_text(lag)} behind.")


def _live(look: Look) -> PageStatus:
    detail = "" if look.heartbeat else "The producer sends no heartbeat, so it may have stopped."
    return PageStatus("live", "good", detail)


def _version_text(state: State) -> str:
    age = age_seconds(state.tags)
    published = "" if age is None else f", published {span_text(age)} ago"
    return f"This is version {state.version}{published}."
