"""Ways in: data from outside, as Arrow streams that a producer takes."""
