"""From the spans of tracing protocols to call events. Nothing here does I/O."""
