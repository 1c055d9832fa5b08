"""Stored records as Python sees them: read-only views, and copies of those."""
