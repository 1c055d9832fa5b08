"""What a rollup's dashboard draws: which rollup, over what time, and a line for each group."""
