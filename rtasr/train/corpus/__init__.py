"""Training speech: its shards, alignments and augmentation."""
