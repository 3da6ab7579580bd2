"""The acoustic model, its file format and its scorers."""
