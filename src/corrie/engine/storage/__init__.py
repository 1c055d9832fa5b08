"""A dataset in memory: blocks of packed rows, in segments, in a stack for each type."""
