"""Hollow's blobs, read from streams and written to them."""
