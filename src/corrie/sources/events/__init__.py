"""Events from files and pipes, in chunks that a pipeline saves with their positions."""
