"""Words taught by example, and found by dynamic time warping."""
