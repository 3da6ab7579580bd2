from libc.stdint cimport int64_t

from rtasr.ext.features.environment cimport Environment
from rtasr.ext.stream.endpoint cimport Endpointer, PeakPicker

cpdef enum Signal:
    NOTHING     # go on
    QUIET       # nothing is being said: close the gate
    PARTIAL     # the best words have changed
    DECIDE      # an utterance has ended, or a keyword may have been said
    DEADLINE    # the stream has reached it with the gate closed


cdef struct Settings:   # those of rtasr/settings.py that the loops read, with times in frames
    float steady_range, level_moved, noise_moved, misjudged, rival_beam, faint_below, background_range
    float loud_within, hopeless_cost, mismatch_cost, cost_in_talk
    float voice_bias, evidence_step, evidence_needed, evidence_most
    int gate_lead, gate_delay, cold_start, bare_word, noise_before, noise_span, level_span, steady_span, young
    int least_speech, search_lead, least_listen, no_match_wait, half_word_wait, longest_utterance
    int faint_wait, skim_wait, near_span, nearer_lead, peak_wait, keyword_wait, longest_keyword, clear_pause


cdef class Watcher:
    cdef Settings settings
    cdef Environment environment
    cdef readonly int64_t start, frame  # of the search, and the next frame to search
    cdef int64_t onset                  # of the sound that opened the gate
    cdef public int64_t earliest        # no search starts before it
    cdef public int64_t not_before      # a decision that has been put off
    cdef readonly int64_t first_voice, last_voice
    cdef readonly int64_t last_loud     # the end of the last frame that was about as loud as the talker
    cdef readonly int voiced
    cdef readonly float loss            # what an utterance's best path has cost while the talker was heard
    cdef readonly bint hopeless         # it is other talk, of which only the end matters
    cdef readonly Endpointer endpointer  # or None, when it spots words inside other talk
    cdef readonly PeakPicker peaks

    cdef void note_voice(self) noexcept nogil
    cdef int64_t needs(self) noexcept nogil
    cdef int adapt(self) except -1 nogil
    cdef int begin(self) except -1 nogil
    cdef int step(self) except -1 nogil
    cdef int finish(self) except -1 nogil
