"""The sources that `corrie collect` runs until it is stopped. running.py lists them."""
