"""The data that every stage shares: definitions, their plan, time buckets and partials."""
