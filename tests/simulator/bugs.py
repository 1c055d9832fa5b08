"""Bugs to plant in corrie, one at a time, to show that the simulator's checks can fail.

Each replaces some text of one function, in memory.
"""

import inspect
import pkgutil
import textwrap

_WRITER = "corrie.store.write.writer:Writer"
_PROMOTION = "corrie.store.write.promotion"
_RETENTION = "corrie.store.admin.retention"
_SAVER = "corrie.stream.saving.saver:Saver"

BUGS = {
    "skip-the-compare-and-swap": (
        "corrie.store.format.head:change_head",
        "changed.encode(), file)",
        "changed.encode(), store.read(names.HEAD))",
    ),
    "announce-without-a-swap": (
        f"{_PROMOTION}:_announce",
        "encode(), previous)",
        "encode(), store.read(names.ANNOUNCEMENT))",
    ),
    "announce-before-the-blobs": (
        f"{_PROMOTION}:promote_and_announce",
        "lost = _promote_all(",
        "_announce(store, announcement, file, announcers); lost = _promote_all(",
    ),
    "promote-before-the-commit": (
        f"{_WRITER}.upload",
        "self._store.sync(names.STAGED)",
        "self._store.create_all({str(blob): file for blob, file in blobs.items()})",
    ),
    "trust-a-commit-that-timed-out": (
        f"{_WRITER}._confirm_commit",
        "if reading.head.staged != staged:",
        "if False:",
    ),
    "forget-a-commit-in-flight": (
        f"{_WRITER}.resume",
        "bump = 1 if self._is_commit_uncertain else 0",
        "bump = 0",
    ),
    "discard-the-blobs-of-a-commit-in-flight": (
        f"{_WRITER}.discard",
        "if self._is_commit_uncertain:",
        "if False:",
    ),
    "go-on-from-a-stale-state": (
        "corrie.producer.publisher:Publisher.catch_up_with_store",
        "if version != before.version:",
        "if False:",
    ),
    "clean-away-a-pin": (
        f"{_RETENTION}:_oldest_to_keep",
        "if head.pin is None",
        "if True",
    ),
    "acknowledge-before-the-commit": (
        "corrie.replication.applying:publish_next",
        "update.checkpoint = feed.checkpoint",
        "update.checkpoint = feed.checkpoint; feed.acknowledge()",
    ),
    "give-a-position-to-an-older-state": (
        "corrie.consumer.loaders.held:Held.positioned_after",
        "and self.is_at(Target(seen.version, seen.chain))",
        "",
    ),
    "stop-polling-after-a-failure": (
        "corrie.consumer.refresh.follower:Follower._refresh",
        "self._backoff.after_failure() if",
        "math.inf if",
    ),
    "repeat-a-save-that-timed-out": (
        f"{_SAVER}.save",
        "if sequence == self._sequence:",
        "if False:",
    ),
    "ignore-idempotency-keys": (
        f"{_SAVER}._check_conditions",
        "return refused | repeated",
        "return refused",
    ),
    "ignore-a-lost-partition": (
        f"{_SAVER}._check_conditions",
        "return refused | repeated",
        "return repeated",
    ),
    "keep-cached-rows-after-another-save": (
        f"{_SAVER}.save",
        "if transaction.last_save != expected:",
        "if expected is None:",
    ),
    "flush-without-publishing": (
        "corrie.stream.pipeline_core:PipelineCore._flush",
        "if publisher is None or",
        "if True or",
    ),
}


def plant(name):
    path, right, wrong = BUGS[name]
    function = pkgutil.resolve_name(path)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1, f"{path} has changed, so the bug {name} must change too"
    scope = dict(function.__globals__)
    exec(f"from __future__ import annotations\n{source.replace(right, wrong)}", scope)
    function.__code__ = scope[function.__name__].__code__
