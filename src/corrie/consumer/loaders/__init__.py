"""Where a consumer's next state comes from: the store, a local cache or the host's shared copy."""
