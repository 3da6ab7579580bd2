"""DTW and its frame distances."""
