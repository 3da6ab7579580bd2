"""Chooses the vector kernels for this CPU, and allocates the arrays that they read."""

from libc.stdlib cimport realloc

import os
from math import prod

import numpy as np


cdef extern from "kernels.h":
    const Kernels *widest_kernels(int lanes, bint dot)

LANES = {"sse": 4, "neon": 4, "avx2": 8, "avx512": 16}
_cap = os.environ.get("RTASR_SIMD", "").lower() or "avx512"
if _cap not in LANES:
    raise ImportError(f"RTASR_SIMD is {_cap!r}; it must be one of {', '.join(LANES)}")
simd = widest_kernels(LANES[_cap], True)
KERNELS = simd.name.decode()


def padded(int size, int multiple=BLOCK):
    return (size + multiple - 1) // multiple * multiple


def zeros(*shape, dtype=np.float32):
    """An array that starts on a cache line."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    cdef const uint8_t[::1] view = raw
    cdef size_t skip = -<size_t>&view[0] & 63
    return raw[skip:skip + size].view(dtype).reshape(shape)


def matrix(values, int multiple=BLOCK, dtype=np.float32):
    """The values with their last axis padded with zeros to whole vectors: copied and aligned, if they need that."""
    *leading, width = values.shape
    if width % multiple == 0 and values.dtype == dtype and values.flags.c_contiguous and values.flags.writeable:
        return values
    result = zeros(*leading, padded(width, multiple), dtype=dtype)
    result[..., :width] = values
    return result


cdef void *grow(void *items, Py_ssize_t *capacity, Py_ssize_t needed, size_t size) except NULL nogil:
    """Space for `needed` items. It doubles, so a loop soon stops allocating."""
    if items != NULL and needed <= capacity[0]:
        return items
    needed = max(needed, 2 * capacity[0], 64)
    items = realloc(items, needed * size)
    if items == NULL:
        with gil:
            raise MemoryError()
    capacity[0] = needed
    return items
