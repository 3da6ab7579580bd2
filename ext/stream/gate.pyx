"""Notices that a sound has begun, so that a quiet room costs no search. Only the search says when it is over."""

cimport cython
from libc.math cimport fabsf

import numpy as np

cdef int RISING_FRAMES = 3
cdef int OPENING_FRAMES = 100
cdef float OPENING_FALL = 2  # a stream that falls this far began in the middle of a sound


@cython.final
cdef class Gate:
    def __init__(self, FrontEnd front not None, float rise, float swings):
        self.rise, self.swings = rise, swings
        self.front, self.onsets = front, np.zeros(front.frames.mask + 1, np.uint8)
        self.reset()

    cdef void reset(self) noexcept nogil:
        self.heard = self.origin = self.rising = 0

    cdef void update(self) noexcept nogil:
        """Looks at the front end's newest frame."""
        cdef int64_t frame = self.front.frames.count - 1
        cdef bint above = False, fell = False, opening = self.heard < OPENING_FRAMES
        cdef float excess, limit, rate
        cdef int band
        if self.front.frames.silent(frame):
            self.onsets[frame & self.front.frames.mask] = opening and self.heard > 5 and self.rising >= 0
            self.rising = -1 if self.heard > 5 else 0
            return
        if not self.heard:
            self.origin = frame
            for band in range(GROUPS):
                self.smooth[band] = self.floor[band] = self.opening[band] = self.front.energies[band]
                self.swing[band] = 0.2
        self.heard += 1
        rate = max(<float>1 / (self.heard + 1), 0.04)
        for band in range(GROUPS):
            self.smooth[band] += 0.4 * (self.front.energies[band] - self.smooth[band])
            excess, limit = self.smooth[band] - self.floor[band], self.rise + self.swings * self.swing[band]
            above |= excess > limit
            self.floor[band] += excess * (rate if excess > 0 else max(rate, 0.1))
            if fabsf(excess) < limit:
                self.swing[band] += 0.02 * (min(fabsf(excess), 0.5) - self.swing[band])
            if opening and self.opening[band] < 1e9:
                if self.heard < 15:
                    self.opening[band] = max(self.opening[band], self.smooth[band])
                if self.floor[band] < self.opening[band] - OPENING_FALL:
                    self.opening[band], fell = 1e30, True
        self.rising = max(self.rising, 0) + 1 if above else 0
        self.onsets[frame & self.front.frames.mask] = fell or self.rising >= RISING_FRAMES

    cdef int64_t first_onset(self, int64_t first) noexcept nogil:
        """The first frame from `first` on at which a sound is noticed, or -1."""
        cdef int64_t frame
        for frame in range(first, self.front.frames.count):
            if self.onsets[frame & self.front.frames.mask]:
                return frame
        return -1
