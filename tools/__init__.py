"""The recipes that made the shipped models, and the commands that made the figures in docs/."""
