cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.acoustic.dense cimport Dense
from rtasr.ext.acoustic.scorer cimport Scorer
from rtasr.ext.acoustic.stages cimport Stage


@cython.final
cdef class UtteranceScorer(Scorer):
    cdef Dense stem, head
    cdef list stages
    cdef Stage tap
    cdef const float[::1] log_priors
    cdef float[:, ::1] outputs      # (steps, pdfs); the filler's column is the log sum of all speech
    cdef int64_t origin             # the frame at which the first step starts

    cdef const float *row(self, int64_t frame) noexcept nogil
