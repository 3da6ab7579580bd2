"""Turns a search's records into a lattice, keeping what lies on a path within a beam of the best.

A record may follow any that ended where it starts, if the graph allows it. That costs what the other record cost more
than its own predecessor, because all graph costs lie on nodes. So, going back in time, the best path through
record r is worse than the best of all by

    slack(r) = min over the records s that may follow r of slack(s) + cost(r) - cost(predecessor of s)

A link is kept if its term is within the beam, and a record if its slack is.
"""

from libc.stdlib cimport free

from rtasr.ext.search.graph cimport Node
from rtasr.ext.search.lattice cimport Segment, new_segments
from rtasr.ext.simd.kernels cimport grow
from rtasr.ext.search.viterbi cimport Record, Viterbi

import numpy as np


cdef struct Link:
    int source, target


def lattice(Viterbi search not None, float beam):
    """(segments, links), or None if no path may stop here."""
    cdef int best = search.close()
    if best < 0:
        return None
    cdef float[::1] slack = np.empty(search.recorded, np.float32)
    cdef int[::1] same_start = np.empty(search.recorded, np.intc), same_node = np.empty(search.recorded, np.intc)
    cdef int[::1] starting = np.full(search.time + 1, -1, np.intc), at_node = np.zeros(search.graph.size, np.intc)
    cdef const Record *records = search.records
    cdef const Node *node
    cdef Link *links = NULL
    cdef Py_ssize_t linked = 0, capacity = 0
    cdef int index, later, i, time, end = search.recorded, kept = 0
    cdef float extra, limit = -1e30, total = records[best].cost + search.final_cost(best)
    try:
        with nogil:
            for time in range(search.time, 0, -1):
                # Index by node the survivors that start now; `at_node` holds a record plus one.
                later, limit = starting[time], -1e30
                while later >= 0:
                    same_node[later], at_node[records[later].node] = at_node[records[later].node] - 1, later + 1
                    limit = max(limit, records[records[later].previous].cost + beam - slack[later])
                    later = same_start[later]
                while end and records[end - 1].end == time:
                    index = end = end - 1
                    slack[index] = 1e30
                    if time == search.time:
                        slack[index] = 0 if index == best else records[index].cost + search.final_cost(index) - total
                    elif records[index].cost <= limit + 1:
                        node = &search.graph.node[records[index].node]
                        for i in range(node.first, node.first + node.count):
                            later = at_node[search.graph.successor[i]] - 1
                            while later >= 0:
                                extra = slack[later] + (records[index].cost - records[records[later].previous].cost)
                                if extra <= beam and records[records[later].previous].history == records[index].history:
                                    slack[index] = min(slack[index], extra)
                                    links = <Link *>grow(links, &capacity, linked + 1, sizeof(Link))
                                    links[linked] = Link(index, later)
                                    linked += 1
                                later = same_node[later]
                    if slack[index] <= beam:
                        i = records[records[index].previous].end
                        same_start[index], starting[i] = starting[i], index
                        kept += 1
                later = starting[time]
                while later >= 0:
                    at_node[records[later].node], later = 0, same_start[later]
        return collect(search, slack, beam, kept, links, linked, same_node)
    finally:
        free(links)


cdef tuple collect(Viterbi search, float[::1] slack, float beam, int kept, const Link *links, Py_ssize_t linked,
                   int[::1] numbers):
    cdef Segment *segments
    cdef Py_ssize_t index, i = 0
    found, joined = new_segments(kept, &segments), np.empty((linked, 2), np.intc)
    cdef int[:, ::1] pairs = joined
    cdef int[::1] places = np.zeros(kept + 1, np.intc)
    for index in range(1, search.recorded):
        if slack[index] <= beam:
            search.describe(index, &segments[i])
            if search.records[index].end == search.time:
                segments[i].graph += search.final_cost(index)
            numbers[index], i = i, i + 1
    for i in range(linked):  # a counting sort by target
        places[numbers[links[i].target] + 1] += 1
    for i in range(kept):
        places[i + 1] += places[i]
    for i in range(linked):
        index = places[numbers[links[i].target]]
        pairs[index, 0], pairs[index, 1] = numbers[links[i].source], numbers[links[i].target]
        places[pairs[index, 1]] += 1
    return found, joined
