"""Paths and lattices as arrays of phone segments, and the sums and searches over them.

A lattice is its segments in order of their ends, and links (from, to) in order of `to`. Paths run from the segments
that nothing leads to, to those that lead nowhere.
"""

from libc.math cimport INFINITY, exp, log1p
from libc.stdint cimport uint8_t, uint64_t

from rtasr.ext.language.ngram cimport Ngrams

import numpy as np

SEGMENT = np.dtype([("start", "i4"), ("second", "i4"), ("third", "i4"), ("end", "i4"), ("pdfs", "u2", 3),
                    ("unit", "u2"), ("word", "i4"), ("acoustic", "f4"), ("graph", "f4")])


cdef object new_segments(Py_ssize_t count, Segment **segments):
    raw = bytearray(count * sizeof(Segment))
    segments[0] = <Segment *><char *>raw
    return np.frombuffer(raw, SEGMENT)


cdef const Segment *segments_of(object array, int pdfs) except? NULL:
    """The data of a contiguous array of segments, whose pdfs must all be below `pdfs`."""
    if array.dtype != SEGMENT:
        raise TypeError("expected an array of segments")
    cdef const uint8_t[::1] raw = array.view(np.uint8)
    cdef const Segment *segments = <const Segment *>&raw[0]
    cdef Py_ssize_t i
    for i in range(len(array)):
        if max(segments[i].pdfs[0], segments[i].pdfs[1], segments[i].pdfs[2]) >= pdfs or segments[i].start < 0:
            raise ValueError("the segments are from another model")
    return segments


cdef inline double log_add(double a, double b) noexcept nogil:
    if a < b:
        a, b = b, a
    return a if b == -INFINITY else a + log1p(exp(b - a))


def expectations(const int[:, ::1] links, const double[::1] scores, const double[::1] values):
    """Forward-backward over log `scores`, with the sum of `values` along a path as a random variable.

    Returns each segment's posterior, the expected sum given that segment, the expected sum, and the log total.
    """
    cdef Py_ssize_t i, count = scores.shape[0]
    sums = np.zeros((4, count))
    cdef double[:, ::1] view = sums
    cdef double[::1] before = view[0], after = view[1], gained_before = view[2], gained_after = view[3]
    cdef int source, target
    with nogil:
        for i in range(links.shape[0]):
            after[links[i, 0]] = before[links[i, 1]] = -INFINITY
        for i in range(links.shape[0]):
            source, target = links[i, 0], links[i, 1]
            merge(&before[target], &gained_before[target], before[source] + scores[source],
                  gained_before[source] + values[source])
        for i in range(links.shape[0] - 1, -1, -1):
            source, target = links[i, 0], links[i, 1]
            merge(&after[source], &gained_after[source], after[target] + scores[target],
                  gained_after[target] + values[target])
    through, expected = sums[0] + scores + sums[1], sums[2] + values + sums[3]
    first = np.ones(count, bool)
    first[np.asarray(links)[:, 1]] = False
    total = np.logaddexp.reduce(through[first])
    posteriors = np.exp(through - total)
    return posteriors, expected, float((posteriors * expected)[first].sum()), float(total)


cdef inline void merge(double *total, double *mean, double score, double value) noexcept nogil:
    """Adds paths of log weight `score` and mean `value` to a running log total and mean."""
    total[0] = log_add(total[0], score)
    mean[0] += exp(score - total[0]) * (value - mean[0])


cdef struct Partial:  # a path up to a segment
    double cost
    uint64_t words    # a hash of them
    int before        # the partial path that it extends, or -1
    int context       # in the whole n-gram model
    int previous      # word, which is all that the search's bigram saw


cdef void offer(Partial *kept, int *count, int room, int per_context, Partial new) noexcept nogil:
    """Keeps the best distinct word strings in order, and at most `per_context` that share a context."""
    cdef int i, alike = 0, leaves = min(count[0], room - 1)
    for i in range(count[0]):
        if kept[i].context == new.context:
            alike += 1
            if kept[i].words == new.words or alike == per_context:
                leaves = i
                break
    if leaves < count[0] and kept[leaves].cost <= new.cost:
        return
    count[0] = max(count[0], leaves + 1)
    while leaves and kept[leaves - 1].cost > new.cost:
        kept[leaves] = kept[leaves - 1]
        leaves -= 1
    kept[leaves] = new


def best_paths(lattice_segments, const int[:, ::1] links, int wanted, Ngrams ngrams=None, float lm_scale=0):
    """The best paths with distinct words, as (cost, segments). With `ngrams`, its full order replaces the bigram."""
    cdef const Segment *segments = segments_of(lattice_segments, 1 << 16)
    cdef int count = len(lattice_segments), room = wanted if ngrams is None else wanted + 24
    cdef uint8_t[::1] storage = np.empty((count + 1) * room * sizeof(Partial), np.uint8)
    cdef Partial *partials = <Partial *>&storage[0]
    cdef int[::1] counts = np.zeros(count + 1, np.intc), continued = np.zeros(count, np.intc)
    cdef int index, source, i, link = 0, opening = 0 if ngrams is None else ngrams.start
    cdef Partial new
    cdef const Segment *segment
    with nogil:
        for index in range(count):
            segment = &segments[index]
            if link == links.shape[0] or links[link, 1] != index:
                partials[index * room] = Partial(0, 0, -1, opening, opening)
                extend(&partials[index * room], segment, ngrams, lm_scale)
                counts[index] = 1
            while link < links.shape[0] and links[link, 1] == index:
                source, link = links[link, 0], link + 1
                continued[source] = True
                for i in range(source * room, source * room + counts[source]):
                    new = partials[i]
                    new.before = i
                    extend(&new, segment, ngrams, lm_scale)
                    offer(&partials[index * room], &counts[index], room, wanted, new)
        for index in range(count):
            for i in range(index * room, index * room + (0 if continued[index] else counts[index])):
                new = partials[i]
                if ngrams is not None:
                    new.cost += lm_scale * rescoring(ngrams, &new, ngrams.stop)
                new.before, new.context = i, 0
                offer(&partials[count * room], &counts[count], wanted, wanted, new)
    return [(partials[i].cost, trace(segments, partials, i, room))
            for i in range(count * room, count * room + counts[count])]


cdef inline float rescoring(Ngrams ngrams, Partial *partial, int word) noexcept nogil:
    return ngrams.advance(&partial.context, word) - ngrams.bigram(partial.previous, word)


cdef inline void extend(Partial *partial, const Segment *segment, Ngrams ngrams, float lm_scale) noexcept nogil:
    partial.cost += segment.acoustic + segment.graph
    if segment.word >= 0:
        partial.words = (partial.words + segment.word + 1) * 0x9e3779b97f4a7c15ULL
        partial.words ^= partial.words >> 29
        if ngrams is not None:
            partial.cost += lm_scale * rescoring(ngrams, partial, segment.word)
            partial.previous = segment.word


cdef object trace(const Segment *segments, const Partial *partials, int last, int room):
    cdef int at = partials[last].before, length = 0
    cdef Segment *path
    while at >= 0:
        at, length = partials[at].before, length + 1
    result = new_segments(length, &path)
    at = partials[last].before
    while at >= 0:
        length -= 1
        path[length], at = segments[at // room], partials[at].before
    return result
