"""The first level of aggregation: from events to the partials that wait for a save."""
