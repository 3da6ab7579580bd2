cpdef enum:
    STEP = 3  # frames
    SPECTRA = STEP + 2  # in a step's inputs: its frames', the noise's and the voice's


cdef class Stage:
    cdef readonly int channels
    cdef int inputs     # of the network, if it reads those

    cdef Py_ssize_t room(self, Py_ssize_t steps) noexcept
    cdef void apply(self, const float[:, ::1] inputs, float[:, ::1] values, float *scratch) noexcept nogil


cdef void normed(const float[:, ::1] values, float *out) noexcept nogil
