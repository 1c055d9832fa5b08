"""The compiled core: packed records, states, deltas, blobs and views. It opens no file."""
