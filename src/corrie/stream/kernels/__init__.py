"""The loops over events and groups, in Cython. The rest of `stream` decides what they run."""
