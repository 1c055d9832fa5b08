"""Runs atheris on the parsers. `make fuzz` builds the engine for it, and passes its options."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["corrie"]):
    from tests.fuzz import targets

corpus = Path(sys.argv[1])
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(targets.seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)
atheris.Setup(sys.argv, targets.feed)
atheris.Fuzz()
