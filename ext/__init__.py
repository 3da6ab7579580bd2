"""Compiled loops. Python validates and owns the data; these run over it without the GIL."""
