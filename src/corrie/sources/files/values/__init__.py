"""From text to typed values: numbers, dates and booleans as people write them."""
