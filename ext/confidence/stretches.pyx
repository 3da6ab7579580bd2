"""Sweeps over an utterance's frames. In numpy each would be a dozen calls, which cost more than the sums."""

from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef float LOUD_SHARE = 0.8     # the quantile that is the words' level
cdef int SYLLABLE = 8           # frames each way in which a peak is sought
cdef float BACKGROUND = -2.6, FOREGROUND = -1.1  # nats from that level


def worst_stretch(const float[::1] regrets, float slack):
    """The largest sum of regret - slack over any stretch, and the stretch's first and end frames."""
    cdef double total = 0, worst = 0
    cdef Py_ssize_t frame, since = 0, first = 0, end = 0
    for frame in range(regrets.shape[0]):
        total += regrets[frame] - slack
        if total <= 0:
            total, since = 0, frame + 1
        elif total > worst:
            worst, first, end = total, since, frame + 1
    return worst, first, end


def nearness(levels, spoken):
    """1 in the `spoken` frames and wherever the sound is about as loud, and 0 where it is only their background."""
    cdef const float[::1] every = levels, own = np.sort(levels[spoken])
    cdef const uint8_t[::1] flags = spoken.view(np.uint8)
    cdef float[::1] out = np.empty(every.shape[0], np.float32)
    cdef Py_ssize_t frame, other
    if not own.shape[0]:
        raise ValueError("no frame is spoken")
    cdef float peak, level = max(own[<int>(LOUD_SHARE * own.shape[0])], -1e9)
    for frame in range(every.shape[0]):
        peak = every[frame]
        for other in range(max(0, frame - SYLLABLE), min(every.shape[0], frame + SYLLABLE + 1)):
            peak = max(peak, every[other])
        out[frame] = 1 if flags[frame] else max(0, min((peak - level - BACKGROUND) / (FOREGROUND - BACKGROUND), 1))
    return out.base


def after_pause(speech, int frames):
    """A frame near the end of the last pause of so many frames that follows speech, or 0."""
    cdef const uint8_t[::1] flags = speech.view(np.uint8)
    cdef Py_ssize_t frame, resumed = flags.shape[0]
    for frame in range(flags.shape[0] - 1, -1, -1):
        if flags[frame]:
            if resumed - frame > frames:
                return resumed - frames // 2
            resumed = frame
    return 0


def extent(const float[::1] values, float least, int64_t origin):
    """The frames from the first value above `least` to the last, where the values start at `origin`."""
    cdef Py_ssize_t first = 0, end = values.shape[0]
    while first < end and values[first] <= least:
        first += 1
    while first < end and values[end - 1] <= least:
        end -= 1
    return range(origin + first, origin + end)
