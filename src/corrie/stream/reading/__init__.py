"""Reads stored rollups back, and merges their rows. It needs no pipeline and no definitions."""
