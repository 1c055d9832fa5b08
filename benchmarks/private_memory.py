"""The peak of a process's private memory, which the kernel does not record."""

from __future__ import annotations

import os
import subprocess
import sys

# Another process samples it, since a thread would have to wait for the GIL.
_SAMPLER = """
import select, sys
private = resident = 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0.005)[0]:
    status = dict(line.split(":", 1) for line in open(f"/proc/{sys.argv[1]}/status"))
    anonymous, shared, files = (int(status[f"Rss{it}"][:-3]) for it in ("Anon", "Shmem", "File"))
    private = max(private, anonymous + shared)
    resident = max(resident, anonymous + shared + files)
print(1024 * private, 1024 * resident)
"""


class PrivatePeak:
    """Of the whole process, with Python itself. Private is what no file on a disk backs."""

    private_bytes: int
    resident_bytes: int

    def __enter__(self) -> PrivatePeak:
        self._sampler = subprocess.Popen(
            [sys.executable, "-c", _SAMPLER, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._sampler.stdout is not None
        self._sampler.stdout.readline()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.private_bytes, self.resident_bytes = map(int, self._sampler.communicate()[0].split())
