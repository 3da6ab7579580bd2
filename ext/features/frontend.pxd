cimport cython
from libc.stdint cimport int16_t, int64_t

from rtasr.ext.features.frames cimport Frames

cdef enum:
    GROUPS = 4    # broad bands for the gate; the vowel band follows them in `energies`
    SMOOTHING = 5


cdef struct Samples:
    const char *data
    Py_ssize_t count, stride
    bint is_float


cdef bint open_samples(object source, Py_buffer *buffer, Samples *samples) except -1


cdef inline void take(Samples *samples, Py_ssize_t count, float full_scale, float *out) noexcept nogil:
    cdef Py_ssize_t i, stride = samples.stride
    cdef const char *data = samples.data
    cdef float unit = full_scale / 32768
    if samples.is_float:
        for i in range(count):
            out[i] = (<const float *>(data + i * stride))[0] * full_scale
    elif stride == sizeof(int16_t):
        for i in range(count):
            out[i] = (<const int16_t *>data)[i] * unit
    else:
        for i in range(count):
            out[i] = (<const int16_t *>(data + i * stride))[0] * unit
    samples.data += count * stride
    samples.count -= count


@cython.final
cdef class FrontEnd:
    cdef readonly Frames frames
    cdef readonly int step, length      # samples between frames, and in one
    cdef int bands, cepstra, filled
    cdef bint plp
    cdef float dynamic_range
    cdef float[::1] pending             # BLOCK spare floats, then the window being filled
    cdef float[::1] window, twiddles
    cdef float[:, ::1] mel, transform, groups
    cdef int[:, ::1] mel_spans          # per vector of bands: first bin, bins, first row in `mel`
    cdef float energies[16]             # logs, of the newest frame
    cdef float recent[SMOOTHING]        # raw levels; NAN for digital silence
    cdef float[:, ::1] audio            # a ring of `step` samples a frame, or empty
    cdef float[:, ::1] log_mel          # a ring of as many frames

    cdef bint push(self, Samples *samples) noexcept nogil
    cdef void analyse(self) noexcept nogil
    cdef void predict(self, float *bands, float *statics) noexcept nogil
    cdef void smooth_level(self, int64_t frame, float level) noexcept nogil

cdef double levinson(const float *correlation, int order, double *predictor) noexcept nogil
