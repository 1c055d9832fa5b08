"""corrie beside its peers, measured in one run. `make bench` runs it; see docs/performance.md."""
