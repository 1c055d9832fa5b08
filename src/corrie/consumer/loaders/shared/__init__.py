"""One copy of a dataset for all processes on a host: its segments are files that they all map.

There is no daemon. One process is elected to poll the store. Any process that needs a newer version
takes the builder's lease, builds it, and names its files in a manifest, which the others watch.
"""
