"""Baum-Welch's forward-backward pass over a graph."""

from libc.math cimport exp, log

from rtasr.ext.search.graph cimport Graph, Node
from rtasr.ext.acoustic.scorer cimport Scorer, emission, seek

import numpy as np


def forward_backward(Graph graph not None, Scorer scorer not None, int frames, float beam):
    """Each state's posteriors (frames, nodes, 3), each node's expected visits, and the cost of all paths; or None.

    It works in probabilities, scaled to sum to one at each frame, so the beam can be at most about 600. With a the
    transitions and b the likelihoods (which hold the self-loops):

        forward_t(j) = b_t(j) sum_i forward_t-1(i) a_ij         backward_t(i) = sum_j a_ij b_t+1(j) backward_t+1(j)

    The posteriors are forward backward, normalised, and take the place of forward. `ahead` is b backward.
    """
    if graph.pdfs > scorer.pdfs or frames < 1:
        raise ValueError("the graph was compiled for another model, or there are no frames")
    result = np.zeros((frames, graph.size, 3))
    cdef double[:, :, ::1] forward = result
    cdef double[:, ::1] backward = np.zeros((graph.size, 3)), ahead = np.zeros((graph.size, 3))
    cdef const double[::1] enter = np.exp(-graph.nodes["enter"].astype(float))
    cdef const double[::1] leave = np.exp(-graph.nodes["leave"].astype(float))
    cdef const double[::1] final = np.exp(-graph.nodes["final"].astype(float))
    cdef double[::1] arriving = np.zeros(graph.size), leaving = np.zeros(graph.size), visits = np.zeros(graph.size)
    cdef double total, stay, onward, cost = 0, floor = exp(-beam)
    cdef int frame, index, state, i
    cdef const Node *node
    with nogil:
        for i in range(graph.starts):
            arriving[graph.successor[i]] = 1
        for frame in range(frames):
            seek(scorer, frame)
            total = 0
            for index in range(graph.size):
                onward, arriving[index] = arriving[index] * enter[index], 0
                for state in range(3):
                    stay = forward[frame - 1, index, state] if frame else 0
                    if stay + onward > 0:
                        forward[frame, index, state] = (stay + onward) * likelihood(scorer, graph, index, state)
                        total += forward[frame, index, state]
                    onward = stay
            cost -= log(total)
            for index in range(graph.size):
                for state in range(3):
                    stay = forward[frame, index, state]
                    forward[frame, index, state] = stay / total if stay > floor * total else 0
                node = &graph.node[index]
                if forward[frame, index, 2] > 0:
                    for i in range(node.first, node.first + node.count):
                        arriving[graph.successor[i]] += forward[frame, index, 2] * leave[index]
        total = 0
        for index in range(graph.size):
            leaving[index] = backward[index, 2] = leave[index] * final[index]
            total += forward[frames - 1, index, 2] * backward[index, 2]
    if not total > 0:
        return None
    cost -= log(total)
    with nogil:
        for frame in range(frames - 1, -1, -1):
            seek(scorer, frame)
            total = 0
            for index in range(graph.size):
                for state in range(3):
                    total += forward[frame, index, state] * backward[index, state]
            for index in range(graph.size):
                visits[index] += forward[frame, index, 2] * leaving[index] / total
                for state in range(3):
                    ahead[index, state] = 0
                    if forward[frame, index, state] > 0:
                        ahead[index, state] = backward[index, state] / total * likelihood(scorer, graph, index, state)
                        forward[frame, index, state] *= backward[index, state] / total
            for index in range(graph.size if frame else 0):
                node, onward = &graph.node[index], 0
                if forward[frame - 1, index, 2] > 0:
                    for i in range(node.first, node.first + node.count):
                        onward += enter[graph.successor[i]] * ahead[graph.successor[i], 0]
                backward[index, 0] = ahead[index, 0] + ahead[index, 1]
                backward[index, 1] = ahead[index, 1] + ahead[index, 2]
                leaving[index] = leave[index] * onward
                backward[index, 2] = ahead[index, 2] + leaving[index]
    return result, visits.base, cost


cdef inline double likelihood(Scorer scorer, Graph graph, int index, int state) noexcept nogil:
    return exp(-max(-200.0, min(emission(scorer, graph.node[index].pdfs[state]), 200.0)))
