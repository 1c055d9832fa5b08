"""Publishes saved rows as versions of a dataset."""
