"""What every loop stands on: memory, bits, hash slots, text, values and threads."""
