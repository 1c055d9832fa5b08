"""What was committed and announced, taken from the store's files as each of them changes.

It parses the files itself, so that a fault in how corrie reads them cannot hide one in what it
writes. It checks what must hold of a store at every moment, since a reader may come at any.
"""

import json
import re

_BLOB = re.compile(r"(snapshot|header|delta|reversedelta)-(\d+)(?:-(\d+))?")


class History:
    def __init__(self, scheduler, on_commit):
        """`on_commit` takes the head whenever its version or its metadata changes."""
        self._check, self._on_commit = scheduler.check, on_commit
        self.head = {"version": None, "metadata": {}, "pin": None, "serial": -1}
        self.parents = {}
        """Of every version that was ever committed."""
        self.announced = []
        self.announces_pin, self._counter = False, -1

    def note_change(self, files, name):
        if name == "corrie/head":
            self._note_head(json.loads(files[name][0]))
        elif name == "announced.version":
            self._note_announcement(json.loads(files[name][0].splitlines()[1]))
        elif not (blob := _BLOB.fullmatch(name)):
            return
        elif name in files:
            # Java would follow it.
            versions = {int(it) for it in blob.groups()[1:] if it}
            self._check(versions <= self.parents.keys(), f"{name} is of no committed version")
        for version in [*self.announced[-1:], *filter(None, [self.head["pin"]])]:
            message = f"version {version} is announced or pinned, and no blobs lead to it"
            self._check(self._can_be_loaded(files, version), message)

    def _note_head(self, head):
        before, self.head, version = self.head, head, head["version"]
        self._check(head["serial"] > before["serial"], "the head was replaced by an older one")
        if version != before["version"]:
            is_next = head["parent"] == before["version"] and version > (before["version"] or 0)
            self._check(is_next, f"version {version} does not follow {before['version']}")
            self.parents[version] = before["version"]
        if (version, head["metadata"]) != (before["version"], before["metadata"]):
            self._on_commit(head)

    def _note_announcement(self, announcement):
        version, counter = announcement["version"], announcement["counter"]
        self._check(version in self.parents, f"version {version} is announced, but not committed")
        self._check(counter > self._counter, "an older announcement has come back")
        self.announced.append(version)
        self.announces_pin, self._counter = announcement["newest"] is not None, counter

    def _can_be_loaded(self, files, version):
        while f"snapshot-{version}" not in files:
            parent = self.parents.get(version)
            if f"delta-{parent}-{version}" not in files:
                return False
            version = parent
        return True
