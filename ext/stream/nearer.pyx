"""Finds, by loudness alone, a voice that rose over other talk and has stopped, where the first pass hears no pause."""

cimport cython
from libc.math cimport expf, logf

# In frames.
cdef int EVERY = 20, LONGEST = 800
cdef int BEFORE = 150, LEAST_BEFORE = 60, GAP = 30, AFTER = 100
cdef int SYLLABLE = 10
# In nats.
cdef float LOUDEST = 1.0    # under the peak
cdef float ABOVE = 1.4      # the voice's mean power, over that before it and after it
cdef float ALIKE = 1.2      # what follows is at most so much louder than what went before


@cython.final
cdef class NearerVoice:
    def __init__(self, Frames frames not None):
        self.frames = frames

    def tell_again(self, int64_t frame):
        self.due, self.told = frame, 0

    cdef void restart(self) noexcept nogil:
        self.due = self.told = 0

    cdef bint has_ended(self, int64_t since, int64_t now) noexcept nogil:
        """True once for each voice."""
        if now < self.due:
            return False
        self.due, since = now + EVERY, max(since, now - LONGEST)
        cdef float loud = peak(self.frames, since, now) - LOUDEST
        cdef int64_t frame, start = now, end = since
        for frame in range(since, now):
            if self.frames.level(frame) > loud:
                start, end = min(start, frame), frame + 1
        if end <= self.told or now - end < AFTER or start - GAP < LEAST_BEFORE:
            return False
        # Of two stretches before it, one may hold a wake word, or a pause in the talk.
        cdef int64_t first = max(0, start - GAP - 2 * BEFORE), middle = (first + start - GAP) // 2
        cdef float early = power(self.frames, first, middle), late = power(self.frames, middle, start - GAP)
        cdef float own = power(self.frames, start - SYLLABLE, end + SYLLABLE)
        cdef float after = power(self.frames, now - AFTER, now)
        if own < max(min(early, late), after) + ABOVE or after > max(early, late) + ALIKE:
            return False
        self.start, self.end, self.told = start, end, end
        return True


cdef bint stands_out(Frames frames, int64_t start, int64_t end) noexcept nogil:
    """Whether these frames are louder than any in the seconds before them."""
    return start - GAP >= LEAST_BEFORE and (
        peak(frames, start, end) > peak(frames, max(0, start - GAP - 2 * BEFORE), start - GAP) + LOUDEST)


cdef float peak(Frames frames, int64_t first, int64_t end) noexcept nogil:
    cdef float most = -1e30
    cdef int64_t frame
    for frame in range(first, end):
        most = max(most, frames.level(frame))
    return most


cdef float power(Frames frames, int64_t first, int64_t end) noexcept nogil:
    """The log of the mean."""
    cdef float total = 1e-30
    cdef int64_t frame
    for frame in range(first, end):
        total += expf(frames.level(frame))
    return logf(total / max(end - first, 1))
