cimport cython
from libc.stdint cimport int64_t

from rtasr.ext.features.frames cimport Frames
from rtasr.ext.simd.kernels cimport MAX_DIMS


@cython.final
cdef class Environment:
    cdef readonly Frames frames
    cdef readonly int64_t first, end    # the frames that the noise was taken from
    cdef int64_t start, stop            # and the level
    cdef readonly float quiet           # levels up to this count as noise
    cdef readonly int noise_frames      # that did
    cdef readonly float noise_level, peak
    cdef readonly float level           # of the speech: its peak, less the noise
    cdef int64_t changes                # so far
    cdef readonly float swing           # the standard deviation of the noise's c0
    cdef public float least_snr         # the level stays this far above the noise
    cdef float _noise[MAX_DIMS]         # mean cepstra
    cdef float _channel[MAX_DIMS]       # what the talker, room and microphone add, beyond the level
    cdef float gain[MAX_DIMS]           # cepstra per nat of level

    cdef void measure_noise(self, int64_t first, int64_t end) noexcept nogil
    cdef void measure_level(self, int64_t first, int64_t end) noexcept nogil
    cdef void offset(self, float *out) noexcept nogil
    cdef void average(self, int64_t first, int64_t end, float *out) noexcept nogil
    cdef float distance(self, const float *noise) noexcept nogil

    cdef inline bint is_noise(self, int64_t frame) noexcept nogil:
        return self.frames.level(frame) <= self.quiet and not self.frames.silent(frame)
