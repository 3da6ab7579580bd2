"""Trials on held-out speakers, and the confidence that is fitted to them."""
