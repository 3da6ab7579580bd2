from libc.stdint cimport int64_t

from rtasr.ext.stream.vad cimport Vad
from rtasr.ext.features.environment cimport Environment
from rtasr.ext.features.frames cimport Frames
from rtasr.ext.simd.kernels cimport BATCH

cdef enum:
    SILENCE = 0    # the pdf of all that is not speech
    GARBAGE = 1    # the filler model: the pdf of any speech
    STATES = 3     # in a phone's HMM


cdef class Scorer:
    cdef readonly Environment environment
    cdef int64_t seen_changes
    cdef bint compensated               # for the environment as it was last refreshed
    cdef Frames frames
    cdef readonly int pdfs
    cdef readonly int batch             # frames scored together, at most BATCH
    cdef readonly int lookahead         # frames needed beyond a batch
    cdef public float garbage_penalty   # per frame of speech that silence has to explain
    cdef public float silence_bonus     # per frame: one mixture for all noises competes with thousands for speech
    cdef public Vad detector       # or None
    cdef public float detector_weight   # nats that silence pays for each of its log odds of speech
    cdef float[::1] stay                # cost of each pdf's self-loop
    cdef float[:, ::1] costs            # (pdfs, BATCH), valid where `stamps` equals `stamp`
    cdef int64_t[::1] stamps
    cdef int64_t stamp, first           # of the current batch
    cdef int64_t visited                # first frame of the batch that `prepare` last read
    cdef int phase                      # the current frame's place in it
    cdef float background[BATCH]
    cdef float excess[BATCH]            # what silence costs more than the filler
    cdef const float[::1] excused       # the most that silence costs, for the frames from `excused_from` on
    cdef int64_t excused_from
    cdef bint muted[BATCH]
    cdef readonly int64_t scored        # pdf batches so far
    # A network that has heard the whole utterance has every score ready: cost = offset - logit - background.
    cdef const float *logits            # or NULL
    cdef const float[::1] offsets

    # What a kind of model supplies.
    cdef void compensate(self) noexcept nogil
    cdef void prepare(self) noexcept nogil
    cdef void score(self, int pdf, float *costs) noexcept nogil

    cdef bint is_muted(self, int64_t frame) noexcept nogil
    cdef float speech_odds(self, int64_t frame) noexcept nogil
    cdef void discard(self) noexcept nogil
    cdef void refresh(self) noexcept nogil
    cdef void visit(self, int64_t frame) noexcept nogil
    cdef void start_batch(self, int64_t first) noexcept nogil
    cdef void fill(self, int pdf) noexcept nogil


cdef inline void seek(Scorer scorer, int64_t frame) noexcept nogil:
    if not 0 <= frame - scorer.first < scorer.batch:
        scorer.start_batch(frame - frame % scorer.batch)
    scorer.phase = frame - scorer.first


cdef inline float emission(Scorer scorer, int pdf) noexcept nogil:
    """The cost of one frame in this pdf, self-loop included, less the background's."""
    if scorer.logits != NULL and pdf != SILENCE:
        return scorer.offsets[pdf] - scorer.logits[pdf] - scorer.background[0]
    if scorer.stamps[pdf] != scorer.stamp:
        scorer.fill(pdf)
    return scorer.costs[pdf, scorer.phase]
