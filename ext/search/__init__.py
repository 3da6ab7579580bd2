"""Viterbi search and lattices."""
