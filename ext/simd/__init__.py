"""The vector kernels."""
