"""Compensation for noise."""
