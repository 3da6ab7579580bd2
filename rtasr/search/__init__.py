"""Searches, and the judgement of what they find."""
