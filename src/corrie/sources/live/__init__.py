"""The sources that `corrie collect` runs until it is stopped, one file each."""
