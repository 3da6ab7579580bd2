"""Symmetric dynamic time warping of whole templates against an utterance, whose ends may be left out at a price.

With d the distance between step t of the utterance and step j of a template, each step of either is paid for once:

    D(t, j) = min(D(t - 1, j - 1) + 2 d, D(t - 1, j) + d + penalty, D(t, j - 1) + d + penalty)
"""

from libc.math cimport INFINITY

import numpy as np


def warp(const float[:, ::1] distances, const int[::1] bounds, const float[::1] skips, float penalty, bint trace=False):
    """`distances` is (template steps, steps), with each template's first row in `bounds`. Leaving out step t of the
    utterance, before or after the match, costs skips[t].

    Returns each template's least cost; or with `trace`, the last template's path as pairs (j, t).
    """
    cdef int template, j, t, steps = distances.shape[1], count = bounds.shape[0] - 1
    if not (count > 0 and 0 < steps == skips.shape[0] and bounds[0] == 0 and bounds[count] == distances.shape[0]
            and np.diff(bounds).min() > 0):
        raise ValueError("the templates are malformed")
    cdef float[:, ::1] table = np.empty((np.diff(bounds).max() + 1, steps + 1), np.float32)  # D, from row and column 1
    cdef float[::1] costs = np.full(count, INFINITY, np.float32), before = np.cumsum(np.append(0, skips), dtype="f4")
    cdef float d, cost
    cdef int rows = 0, end = 0
    with nogil:
        for template in range(count):
            rows = bounds[template + 1] - bounds[template]
            for j in range(rows):
                table[j + 1, 0] = INFINITY
                for t in range(steps):
                    d = distances[bounds[template] + j, t]
                    cost = min(table[j, t] + d, table[j, t + 1] + penalty) if j else before[t] + d
                    table[j + 1, t + 1] = min(cost, table[j + 1, t] + penalty) + d
            for t in range(1, steps + 1):
                cost = table[rows, t] + before[steps] - before[t]
                if cost < costs[template]:
                    costs[template], end = cost, t
    if not trace:
        return costs.base
    path, j, t = [], rows - 1, end - 1
    while j >= 0 and t >= 0:
        path.append((j, t))
        d = distances[bounds[count - 1] + j, t]
        cost = table[j, t] + d if j else before[t] + d
        if table[j + 1, t] + penalty < cost and not (j and table[j, t + 1] < table[j + 1, t]):
            t -= 1
        elif j and table[j, t + 1] + penalty < cost:
            j -= 1
        else:
            j, t = j - 1, t - 1
    return np.array(path[::-1])
