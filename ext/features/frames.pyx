"""The frames of one stream or recording, as every later stage reads them."""

cimport cython
from libc.math cimport INFINITY

from rtasr.ext.simd.kernels cimport BLOCK, MAX_DIMS

import numpy as np

cdef int64_t streams = 0


@cython.final
cdef class Frames:
    """Cepstra (rows, width), levels (rows,) and digital-silence flags (rows,).

    With `ring`, rows is a power of two and a front end fills them in turn, starting empty.
    """

    def __init__(self, float[:, ::1] statics, float[::1] levels, uint8_t[::1] silent, bint ring=False):
        cdef Py_ssize_t rows = statics.shape[0]
        if statics.shape[1] % BLOCK or not 0 < statics.shape[1] <= MAX_DIMS:
            raise ValueError(f"frames of {statics.shape[1]} cepstra are not whole vectors")
        if levels.shape[0] != rows or silent.shape[0] != rows or ring and (rows & (rows - 1) or not rows):
            raise ValueError("cepstra, levels and flags do not fit together")
        self._statics, self._levels, self._silent = statics, levels, silent
        self.width = statics.shape[1]
        self.mask = rows - 1 if ring else -1
        self.count, self.ended = 0 if ring else rows, not ring
        self.renumber()

    def arrays(self):
        """Views of the cepstra, levels and flags, for frames that have not wrapped round."""
        return self._statics.base[:self.count], self._levels.base[:self.count], self._silent.base[:self.count]

    def levels(self, int64_t first, int64_t end):
        """Of these frames, which a ring must still hold. Digital silence gets minus infinity."""
        if not 0 <= first <= end <= self.count:
            raise ValueError("there are no such frames")
        cdef float[::1] out = np.empty(end - first, np.float32)
        cdef int64_t frame
        for frame in range(first, end):
            out[frame - first] = -INFINITY if self.silent(frame) else self.level(frame)
        return out.base

    cdef void renumber(self) noexcept:
        global streams
        self.stream = streams = streams + 1

    cdef void gather(self, int64_t first, int count, int width, const float *fill, const float *offset,
                     float *out) noexcept nogil:
        """out[count][width] = cepstra - offset. Edge frames repeat, and `fill` stands in for digital silence."""
        cdef int64_t frame
        cdef const float *row
        cdef int i, d
        for i in range(count):
            frame = max(0, min(first + i, self.count - 1))
            row = fill if self.silent(frame) else self.statics(frame)
            for d in range(width):
                out[i * width + d] = row[d] - offset[d]
