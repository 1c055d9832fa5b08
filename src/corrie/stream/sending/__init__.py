"""The `Client`, which sends events to a collector's HTTP source."""
