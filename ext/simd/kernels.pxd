from libc.stdint cimport int8_t, int16_t, uint8_t


cdef extern from "kernels.h" nogil:
    enum:
        BLOCK
        BATCH
        MAX_DIMS
        FFT_SIZE
        MAX_INPUTS
        DEPTH_STEP
        WEIGHT_OFFSET
    const float TYPICAL

    ctypedef struct ShortMoments:
        int16_t pairs[BATCH][MAX_DIMS][2]
        float scales[BATCH]

    ctypedef struct DenseLayer:
        int inputs, depth, width
        const uint8_t *weights
        const float *scales
        const float *biases

    ctypedef struct Kernels:
        const char *name
        void (*spectrum)(const float *, int, const float *, const float *, float *) noexcept nogil
        void (*product)(const float *, int, int, const float *, int, int, float *) noexcept nogil
        float (*dot)(const float *, const float *, int) noexcept nogil
        void (*product_int8)(const int16_t *, const int *, int, const int8_t *, int, float *) noexcept nogil
        void (*log)(float *, int) noexcept nogil
        void (*exp)(float *, int) noexcept nogil
        void (*gaussians)(const float *, const float *, int, float *) noexcept nogil
        void (*shorten)(const float *, int, float *) noexcept nogil
        void (*best_gaussian)(const ShortMoments *, const float *, int, int, float *) noexcept nogil
        void (*widen)(const float *, const float *, const float *, int, float *) noexcept nogil
        void (*fold)(const int8_t *, const int8_t *, const float *, const uint8_t *, const float *, int,
                     float *) noexcept nogil
        void (*accumulate)(const float *, const float *, int, float *) noexcept nogil
        void (*dense)(const DenseLayer *, const float *, int, int, float *, int, int, int) noexcept nogil

cdef const Kernels *simd
cdef void *grow(void *items, Py_ssize_t *capacity, Py_ssize_t needed, size_t size) except NULL nogil
