"""Time-synchronous dynamic time warping of many templates, which may begin and end at any frame.

Each frame of the stream matches one template frame, 0, 1 or 2 after the last, and never the same one three times.
A frame costs its distance less its distance to the background, so the silence round a word is free, and all paths
compare fairly whenever they began. With c(t, j) that cost at frame t and template frame j, and best the lesser of
moved and stayed:

    moved(t, j) = c(t, j) + min(best(t - 1, j - 1), best(t - 1, j - 2)), or c(t, j) alone at a template's first frame
    stayed(t, j) = c(t, j) + moved(t - 1, j)

A match ends with `moved` at a template's last frame.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport abs, free, malloc
from libc.string cimport memset

import numpy as np

cdef enum:
    BINS = 64
    STAYED = 4  # in a step: it came from a cell that had stayed; the rest is how many cells it moved
    STEP = 7
cdef float UNITS = 1 << 18  # in a cost of 1
cdef float WORST = 1000     # of a frame, and of a live path
cdef Path DEAD = <Path>1 << 62


cdef inline Path of_cost(float cost) noexcept nogil:
    return <Path>(max(-WORST, min(cost, WORST)) * UNITS) * (<Path>1 << 32)


cdef inline float cost_of(Path path) noexcept nogil:
    return (path >> 32) / UNITS


cdef inline int start_of(Path path) noexcept nogil:
    return (path & 0x7FFFFFFF) >> 3


@cython.final
cdef class Dtw:
    """The four prunings: `band`, frames off the diagonal from a path's start; `ceiling` on its cost; `keep`, the best
    so many cells; `beam`, above the best. A frame gains at most `most_background` by being explained."""

    def __init__(self, FrameDistance likeness not None, float[:, ::1] vectors, const int[::1] codes,
                 const int[::1] bounds, float most_background, float band=INFINITY, float ceiling=INFINITY,
                 int keep=1 << 30, float beam=INFINITY):
        cdef Py_ssize_t cells = codes.shape[0]
        self.templates = bounds.shape[0] - 1
        if not (self.templates > 0 and bounds[0] == 0 and bounds[self.templates] == cells and np.diff(bounds).min() > 1
                and 0 <= np.min(codes) and np.max(codes) < vectors.shape[0] and vectors.shape[1] == likeness.size):
            raise ValueError("the templates are malformed")
        self.likeness, self.vectors, self.codes, self.bounds = likeness, vectors, codes, bounds
        self.most_background, self.band, self.ceiling, self.keep, self.beam = most_background, band, ceiling, keep, beam
        self.distances, self.stamps = np.zeros((2, vectors.shape[0]), np.int64)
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
        if not (0 <= template < self.templates and self.matches[template].cost < INFINITY
                and self.trace.shape[0] == self.time):
            raise ValueError("that template has no traced match")
        cdef Match match = self.matches[template]
        cdef int[::1] cells = np.empty(match.end - match.start, np.intc)
        cdef int frame = match.end - 1, cell = self.bounds[template + 1] - 1, step
        while frame >= match.start:
            cells[frame - match.start], step = cell, self.trace[frame, cell]
            cell, frame = cell - (step & 3), frame - 1
            if step & STAYED:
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
        cdef float background = min(self.likeness.background(heard), self.most_background)
        cdef Path limit = of_cost(min(self.lead + self.beam + self.most_background, self.ceiling)), lead = 0
        cdef Path entry, one_back, two_back, moved, stayed, absent
        cdef int template, index, first, end, code, i, count = 0, visited = 0, time = self.time
        cdef const Cell *old = self.cells
        cdef Cell *new = self.next_cells
        cdef const int *codes = &self.codes[0]
        cdef const int64_t *stamps = &self.stamps[0]
        cdef const Path *distances = &self.distances[0]
        cdef int8_t *trace = &self.trace[time, 0] if time < self.trace.shape[0] else NULL
        cdef bint banded = self.band < INFINITY
        self.stamp += 1
        self.cells[self.active] = Cell(DEAD, DEAD, 1 << 30)
        if self.vectors.shape[0] < self.active:  # nearly all will be needed
            for code in range(self.vectors.shape[0]):
                self.measure(heard, code, background)
        for template in range(self.templates):
            first, end = self.bounds[template], self.bounds[template + 1]
            index, entry, one_back, two_back = first, time << 3, DEAD, DEAD
            while index < end:
                moved, entry = min(entry, one_back | 1, two_back | 2), DEAD
                # DEAD if this cell was not live, and otherwise less than any path: max() then chooses with no branch.
                absent = (old.index != index) * DEAD + (old.index == index) * -DEAD
                stayed, two_back = max(old.moved, absent), one_back
                one_back = max(min(old.moved, old.stayed | STAYED), absent)
                old += old.index == index
                if trace != NULL:
                    trace[index] = moved & STEP
                code = codes[index]
                if stamps[code] != self.stamp:
                    self.measure(heard, code, background)
                moved, stayed = (moved & ~STEP) + distances[code], stayed + distances[code]
                if banded and abs(index - first - time + start_of(moved)) > self.band:
                    moved = DEAD
                if banded and abs(index - first - time + start_of(stayed)) > self.band:
                    stayed = DEAD
                if index == end - 1 and moved < limit and cost_of(moved) < self.matches[template].cost:
                    self.matches[template] = Match(cost_of(moved), start_of(moved), time + 1)
                    if cost_of(moved) < self.best.cost:
                        self.best = self.matches[template]
                new[count], lead = Cell(moved, stayed, index), min(lead, moved, stayed)
                count += min(moved, stayed) < limit
                visited += 1
                index = max(index + 1, old.index * (min(one_back, two_back) >= DEAD))
        self.time, self.lead, self.visited = time + 1, cost_of(lead), self.visited + visited
        limit, index = self.cutoff(count), 0
        for i in range(count):
            self.cells[index] = new[i]
            index += min(new[i].moved, new[i].stayed) < limit
        self.active = index

    cdef void measure(self, const float *heard, int code, float background) noexcept nogil:
        self.distances[code] = of_cost(self.likeness.distance(heard, &self.vectors[code, 0]) - background)
        self.stamps[code] = self.stamp

    cdef Path cutoff(self, int count) noexcept nogil:
        """min(lead + beam, ceiling), lowered by a histogram of the costs until about `keep` cells are under it."""
        cdef int counts[BINS + 1]
        cdef const Cell *cells = self.next_cells
        cdef Path lead = of_cost(self.lead), worst = lead, limit = of_cost(min(self.lead + self.beam, self.ceiling))
        cdef int i, kept = 0
        if count <= self.keep:
            return limit
        for i in range(count):
            worst = max(worst, min(cells[i].moved, cells[i].stayed, limit))
        cdef float bins = BINS / (cost_of(worst - lead) + <float>1e-4)
        memset(counts, 0, sizeof(counts))
        for i in range(count):
            counts[<int>max(0, min(cost_of(min(cells[i].moved, cells[i].stayed) - lead) * bins, BINS))] += 1
        for i in range(BINS):
            kept += counts[i]
            if kept >= self.keep:
                return min(limit, of_cost(self.lead + (i + 1) / bins))
        return limit
