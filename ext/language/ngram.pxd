cimport cython


@cython.final
cdef class Ngrams:
    cdef readonly int size, start, stop     # words; the ids of <s> and </s>
    cdef const float[::1] costs, backoffs   # of every n-gram: unigrams, then bigrams, and so on
    cdef const int[::1] words               # the last word of each
    cdef const int[::1] children            # each n-gram's stretch of those that extend it, sorted by word
    cdef int[::1] suffixes                  # the longest n-gram that each ends in, or -1

    cdef int find(self, int context, int word) noexcept nogil
    cdef float advance(self, int *context, int word) noexcept nogil
    cdef float bigram(self, int previous, int word) noexcept nogil
