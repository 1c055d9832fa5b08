"""A local cache of blobs, from which a consumer can start without the store."""
