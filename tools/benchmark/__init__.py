"""Times rtasr, beside PocketSphinx where it does the same job."""
