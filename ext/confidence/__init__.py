"""The evidence that costs a loop."""
