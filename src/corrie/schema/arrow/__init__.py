"""From Arrow's types to shapes, and from Arrow's columns to the form that the engine reads."""
