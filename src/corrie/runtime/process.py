"""Telling the process that made an object from a child that was forked with it."""

import os


class Process:
    def __init__(self) -> None:
        self.pid = os.getpid()

    @property
    def is_current(self) -> bool:
        return self.pid == os.getpid()
