"""A stream's loop: gate, VAD, endpointing and spotting."""
