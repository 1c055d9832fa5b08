"""The producer's side: from objects and Arrow to the change that makes the next state."""
