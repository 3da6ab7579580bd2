from libc.stdint cimport int64_t, uint8_t

from rtasr.ext.acoustic.scorer cimport Scorer
from rtasr.ext.stream.loop cimport Watcher


cdef class SpeechWatcher(Watcher):
    cdef Scorer scorer              # which gives the odds of speech
    cdef float evidence
    cdef int64_t asked              # the last frame that the VAD was asked about
    cdef uint8_t[::1] voice         # a ring beside the frames
    cdef int64_t marked, stream     # up to which frame, and of which stream, it is filled

    cdef float count_speech(self, int64_t first, int64_t end, float level) noexcept nogil
    cdef void mark_speech(self) noexcept nogil
    cdef bint is_faint(self) noexcept nogil
