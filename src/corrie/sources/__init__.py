"""Ways in: data from outside, as rows for a producer or as events for a pipeline."""
