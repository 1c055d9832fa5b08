"""How long the soak tests run, and on what: briefly by default, and in full under `make soak`."""

import os

SEED = int(os.environ.get("CORRIE_SEED", "0"))
"""`make soak` draws a fresh one each time. Give it that of a failed run to repeat the run."""


def rounds(quick, full):
    return full if os.environ.get("CORRIE_SOAK") == "1" else quick


def seeds(quick, full):
    """The same few by default, and many others in each soak."""
    return range(SEED, SEED + rounds(quick, full))
