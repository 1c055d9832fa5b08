"""One copy of a dataset for all processes on a host: its segments are files that they all map.

There is no daemon. One process polls the store. Whichever needs a newer version builds it, under a
lock, and names its files in a manifest, which the others watch. docs/architecture.md has the rules.
"""
