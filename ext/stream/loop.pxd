from libc.stdint cimport int64_t

from rtasr.ext.features.environment cimport Environment

cpdef enum Signal:
    NOTHING     # go on
    QUIET       # nothing is being said: close the gate
    PARTIAL     # the best words have changed
    DECIDE      # an utterance has ended, or a keyword may have been said
    DEADLINE    # the stream has reached it with the gate closed


cdef class Watcher:
    cdef Environment environment
    cdef readonly int64_t start, frame  # of the search, and the next frame to search
    cdef int64_t onset                  # of the sound that opened the gate
    cdef public int64_t earliest        # no search starts before it

    cdef int64_t needs(self) noexcept nogil
    cdef int adapt(self) except -1 nogil
    cdef int begin(self) except -1 nogil
    cdef int step(self) except -1 nogil
    cdef int finish(self) except -1 nogil
