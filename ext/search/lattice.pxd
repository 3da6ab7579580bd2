from libc.stdint cimport uint16_t


cdef struct Segment:    # a phone on a path or in a lattice
    int start, second, third, end   # where its three states begin, and its end
    uint16_t pdfs[3]
    uint16_t unit
    int word
    float acoustic, graph           # costs


cdef object new_segments(Py_ssize_t count, Segment **segments)
cdef const Segment *segments_of(object array, int pdfs) except? NULL


cdef inline int state_at(const Segment *segment, int frame) noexcept nogil:
    return (frame >= segment.second) + (frame >= segment.third)


cdef inline int phone_of(int unit) noexcept nogil:  # a unit is 4 phone + its place in the word
    return unit >> 2
