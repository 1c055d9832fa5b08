"""How long the soak tests run: briefly by default, and in full under `make soak`."""

import os


def rounds(quick, full):
    return full if os.environ.get("CORRIE_SOAK") == "1" else quick
