cimport cython
from libc.stdint cimport uint16_t

cdef enum:
    NO_WORD = -1


cdef struct Node:       # one phone's HMM
    uint16_t pdfs[3]
    uint16_t unit       # 4 phone + place in the word
    float enter, leave  # costs; all that the graph charges lies on nodes
    float final         # cost of stopping after it, or infinity
    int word            # the word that it ends, or NO_WORD
    int first, count    # its stretch of `successors`


@cython.final
cdef class Graph:
    cdef readonly object nodes, successors
    cdef const Node *node
    cdef const int *successor
    cdef readonly int size, pdfs, words
    cdef readonly int starts    # the first so many successors start a path
