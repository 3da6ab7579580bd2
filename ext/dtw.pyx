"""Time-synchronous dynamic time warping of many templates, which may begin and end at any frame.

Each frame of the stream matches one template frame, 0, 1 or 2 after the last, and never the same one three times.
A frame costs its distance less its distance to the background, so the silence round a word is free, and all paths
compare fairly whenever they began.
"""

cimport cython
from libc.math cimport INFINITY, fabsf
from libc.stdlib cimport free, malloc
from libc.string cimport memset

import numpy as np

cdef enum:
    BINS = 64
cdef float DEAD = 1e30


@cython.final
cdef class Warper:
    """The four prunings: `band`, frames off the diagonal from a path's start; `ceiling` on its cost; `keep`, the best
    so many cells; `beam`, above the best. A frame gains at most `most_background` by being explained."""

    def __init__(self, Likeness likeness not None, float[:, ::1] vectors, const int[::1] codes, const int[::1] bounds,
                 float most_background, float band=INFINITY, float ceiling=INFINITY, int keep=1 << 30,
                 float beam=INFINITY):
        cdef Py_ssize_t cells = codes.shape[0]
        self.templates = bounds.shape[0] - 1
        if not (self.templates > 0 and bounds[0] == 0 and bounds[self.templates] == cells and np.diff(bounds).min() > 1
                and 0 <= np.min(codes) and np.max(codes) < vectors.shape[0] and vectors.shape[1] == likeness.size):
            raise ValueError("the templates are malformed")
        self.likeness, self.vectors, self.codes, self.bounds = likeness, vectors, codes, bounds
        self.most_background, self.band, self.ceiling, self.keep, self.beam = most_background, band, ceiling, keep, beam
        self.distances, self.stamps = np.empty(vectors.shape[0], np.float32), np.zeros(vectors.shape[0], np.int64)
        self.cells = <Cell *>malloc((cells + 1) * sizeof(Cell))
        self.next_cells = <Cell *>malloc((cells + 1) * sizeof(Cell))
        self.matches, self.trace = <Match *>malloc(self.templates * sizeof(Match)), np.empty((0, 1), np.int8)
        if self.cells == NULL or self.next_cells == NULL or self.matches == NULL:
            raise MemoryError()
        self.restart()

    def __dealloc__(self):
        free(self.cells)
        free(self.next_cells)
        free(self.matches)

    def run(self, const float[:, ::1] heard):
        """Starts afresh, and keeps what `path` needs."""
        cdef Py_ssize_t frame
        if heard.shape[1] != self.likeness.size:
            raise ValueError("the vectors are of another kind")
        self.trace = np.empty((heard.shape[0], self.codes.shape[0]), np.int8)
        with nogil:
            self.restart()
            for frame in range(heard.shape[0]):
                self.step(&heard[frame, 0])

    def results(self):
        """Each template's best cost (infinite for none), start and end."""
        table = np.frombuffer((<char *>self.matches)[:self.templates * sizeof(Match)], np.intc).reshape(-1, 3)
        return table[:, 0].view(np.float32), table[:, 1], table[:, 2]

    def path(self, int template):
        """The cell at each frame of a template's best match in the last `run`."""
        if not (0 <= template < self.templates and self.matches[template].cost < DEAD
                and self.trace.shape[0] == self.time):
            raise ValueError("that template has no traced match")
        cdef Match match = self.matches[template]
        cdef int[::1] cells = np.empty(match.end - match.start, np.intc)
        cdef int frame = match.end - 1, cell = self.bounds[template + 1] - 1, step
        while frame >= match.start:
            cells[frame - match.start], step = cell, self.trace[frame, cell]
            cell, frame = cell - (step & 3), frame - 1
            if step & 4:  # it came from a cell that had stayed
                cells[frame - match.start], frame = cell, frame - 1
        return cells.base

    cdef void restart(self) noexcept nogil:
        self.time = self.active = 0
        self.lead = 0
        self.forget_matches()

    cdef void forget_matches(self) noexcept nogil:
        cdef int template
        self.best = Match(INFINITY, 0, 0)
        for template in range(self.templates):
            self.matches[template] = self.best

    cdef void step(self, const float *heard) noexcept nogil:
        """Live cells are in order, so each new one is made from the last three in one merging sweep."""
        cdef float local, cost, background = min(self.likeness.background(heard), self.most_background)
        cdef float limit = min(self.lead + self.beam + self.most_background, self.ceiling, DEAD / 2), lead = 0
        cdef int template, index, first, end, back, code, step, i, at = 0, count = 0
        cdef const Cell *old = self.cells
        cdef Cell new
        self.stamp += 1
        self.cells[self.active].index = 1 << 30
        for template in range(self.templates):
            first, end = self.bounds[template], self.bounds[template + 1]
            index = first
            while index < end:
                new = Cell(index, 0 if index == first else DEAD, DEAD, self.time, 0)
                step, i = 0, at
                while old[i].index <= index:
                    back = index - old[i].index
                    if not back:
                        new.stayed, new.stayed_start = old[i].moved, old[i].moved_start
                    elif min(old[i].moved, old[i].stayed) < new.moved:
                        step = back | 4 * (old[i].stayed < old[i].moved)
                        new.moved = min(old[i].moved, old[i].stayed)
                        new.moved_start = old[i].stayed_start if step & 4 else old[i].moved_start
                    i += 1
                code = self.codes[index]
                if self.stamps[code] != self.stamp:
                    self.distances[code] = self.likeness.distance(heard, &self.vectors[code, 0]) - background
                    self.stamps[code] = self.stamp
                local = self.distances[code]
                new.moved = new.moved + local if fabsf(
                    index - first - self.time + new.moved_start) <= self.band else DEAD
                new.stayed = new.stayed + local if fabsf(
                    index - first - self.time + new.stayed_start) <= self.band else DEAD
                if self.time < self.trace.shape[0]:
                    self.trace[self.time, index] = step
                if index == end - 1 and new.moved < min(limit, self.matches[template].cost):
                    self.matches[template] = Match(new.moved, new.moved_start, self.time + 1)
                    if new.moved < self.best.cost:
                        self.best = self.matches[template]
                cost = min(new.moved, new.stayed)
                self.next_cells[count], lead = new, min(lead, cost)
                count += cost < limit
                self.visited += 1
                index += 1
                at += old[at].index < index - 2
                index = max(index, old[at].index)
            while old[at].index < end:
                at += 1
        self.time, self.lead, self.active = self.time + 1, lead, 0
        limit = self.cutoff(count)
        for i in range(count):
            self.cells[self.active] = self.next_cells[i]
            self.active += min(self.next_cells[i].moved, self.next_cells[i].stayed) < limit

    cdef float cutoff(self, int count) noexcept nogil:
        cdef int counts[BINS + 1]
        cdef float excess, width = 0, limit = min(self.lead + self.beam, self.ceiling, DEAD / 2)
        cdef int i, kept = 0
        if count <= self.keep:
            return limit
        for i in range(count):
            width = max(width, (min(self.next_cells[i].moved, self.next_cells[i].stayed, limit) - self.lead) / BINS)
        memset(counts, 0, sizeof(counts))
        for i in range(count):
            excess = min(self.next_cells[i].moved, self.next_cells[i].stayed) - self.lead
            counts[<int>min(excess / (width + 1e-9), BINS)] += 1
        for i in range(BINS):
            kept += counts[i]
            if kept >= self.keep:
                return self.lead + (i + 1) * width + 1e-6
        return limit
