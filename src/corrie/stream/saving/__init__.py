"""The second level: merging partials with the stored rows."""
