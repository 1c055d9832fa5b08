"""Finding records by key, by value, by range and by prefix."""
