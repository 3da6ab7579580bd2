"""N-grams, and the guessing of pronunciations."""
