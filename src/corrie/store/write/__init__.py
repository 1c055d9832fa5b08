"""Committing a version."""
