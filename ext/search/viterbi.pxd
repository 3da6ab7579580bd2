cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from rtasr.ext.search.graph cimport Graph
from rtasr.ext.search.lattice cimport Segment
from rtasr.ext.language.ngram cimport Ngrams
from rtasr.ext.acoustic.scorer cimport Scorer


cdef struct Token:      # an active HMM
    float costs[4]      # waiting to enter, then in each state
    uint64_t backs[4]   # the record before it; above that, 16 bits each for when the second and third state began
    int node
    int history         # the last word, with a language model: each history has its own copy of the tree


cdef struct Record:     # a finished HMM, or with node -1 the start of a path
    int previous, node, history
    int end             # in frames from `origin`
    uint32_t marks
    float cost


cdef struct Slot:       # in the table from (history, node) to a token
    uint32_t stamp
    int token


@cython.final
cdef class Viterbi:
    cdef readonly Graph graph
    cdef readonly Scorer scorer
    cdef Ngrams ngrams
    cdef float lm_scale
    cdef public float beam, word_beam
    cdef public int max_active
    cdef public bint spotting       # a path may start at any frame
    cdef public float false_start   # if not 0, one may start behind the best once that has lost so much from its least
    cdef float least_best
    cdef float again                # if not 0, what it costs to start anew where a path may stop
    cdef public bint coarse         # an HMM with many successors is left only at the end of a batch of scores
    cdef readonly int64_t origin    # the stream's frame that times count from
    cdef readonly int time          # frames searched
    cdef Token *tokens
    cdef Record *records
    cdef Slot *slots
    cdef readonly Py_ssize_t active, recorded
    cdef Py_ssize_t token_room, record_room, slot_room
    cdef Py_ssize_t newest          # the first record of the last frame
    cdef uint32_t stamp
    cdef int leader                 # the best token
    cdef readonly float best
    cdef readonly int64_t steps, visited  # frames and HMMs, since it was made

    cdef object trace(self, int last)
    cdef int restart(self, int64_t origin) except -1 nogil
    cdef int step(self) except -1 nogil
    cdef float advance(self) noexcept nogil
    cdef float histogram_cutoff(self) noexcept nogil
    cdef int prune(self, float cutoff) except -1 nogil
    cdef int reindex(self) except -1 nogil
    cdef Slot *find(self, int node, int history) noexcept nogil
    cdef int open_path(self, float cost, float cutoff) except -1 nogil
    cdef int finish(self, int token) except -1 nogil
    cdef int enter(self, int record, int first, int count, float cutoff) except -1 nogil
    cdef float graph_cost(self, int node, int history) noexcept nogil
    cdef float final_cost(self, int record) noexcept nogil
    cdef int best_ending(self) noexcept nogil
    cdef int best_among(self, int first, int end) noexcept nogil
    cdef int close(self) except -2 nogil
    cdef int leading_record(self) noexcept nogil
    cdef void describe(self, int record, Segment *segment) noexcept nogil
    cdef void forget(self, int frames) noexcept nogil
