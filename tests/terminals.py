"""A pseudo-terminal, which passes on what is written to it in pieces, and a little later."""

import os
import select

_PATIENCE_SECONDS = 60


def shows(screen, text):
    shown = b""
    while text not in shown and select.select([screen], [], [], _PATIENCE_SECONDS)[0]:
        shown += os.read(screen, 1 << 16)
    return text in shown
