"""Hollow's blob format, and reading it. `write.blob_writing` writes it."""
