"""Grows the decision tree that ties triphone states, with questions found by clustering the phones."""

import heapq
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE, LEFT, PLACE, RIGHT, SILENCE, STATES, ContextTree, phone_of
from rtasr.storage import Array
from rtasr.train.corpus.shards import Shard, per_frame
from rtasr.train.gmm.mixtures import mean_and_variance, variance_floor

LEAST_GAIN = 300
LEAST_FRAMES = 100
PLACE_SETS = ([0], [1], [2], [3], [1, 3], [2, 3])


class ContextSums(NamedTuple):
    """Rows of [1, x, x^2] for each context that was seen."""

    keys: Array
    sums: Array

    def plus(self, other: "ContextSums") -> "ContextSums":
        return _pooled(np.concatenate([self.keys, other.keys]), np.concatenate([self.sums, other.sums]))


def _key_shape(phones: int) -> tuple[int, ...]:
    return phones, STATES, phones, phones, 4  # phone, state, left, right, place


def sum_rows(labels: Array, rows: Array, size: int) -> Array:
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (size, len(labels))) @ rows


def _pooled(keys: Array, rows: Array) -> ContextSums:
    distinct, places = np.unique(keys, return_inverse=True)
    return ContextSums(distinct, sum_rows(places, rows, len(distinct)))


def context_sums(shard: Shard, model: Model) -> ContextSums:
    alignments, projection = shard.alignments(), model.gmm.space.projection()
    units, (lefts, rights) = alignments.units[:, None], (side[:, None] for side in alignments.contexts())
    context = (phone_of(units), np.arange(STATES), lefts, rights, units & 3)
    keys = np.where(units > 0, np.ravel_multi_index(context, _key_shape(len(model.tree.phones))), 0)
    found, rows = [np.zeros(0, int)], [np.zeros((0, 1 + 2 * projection.dims), "f4")]
    for take in shard.takes(model.features, model.tree):
        labels = per_frame(
            take.path, keys[alignments.bounds[take.number] : alignments.bounds[take.number + 1]], take.length
        )
        features = projection.features(take.environment, 0, take.length)
        runs = np.flatnonzero(np.diff(labels, prepend=-1))
        found.append(labels[runs])
        rows.append(np.add.reduceat(np.column_stack([np.ones(len(labels), "f4"), features, features**2]), runs))
    return _pooled(np.concatenate(found), np.concatenate(rows))


def pooled_likelihood(sums: Array, floor: Array) -> Array:
    """-n/2 sum_d log v_d: of n frames under their own Gaussian, less a term that no split changes."""
    return -0.5 * sums[..., 0] * np.log(np.maximum(mean_and_variance(sums)[1], floor)).sum(axis=-1)


def phone_sets(by_state: Array, floor: Array) -> Array:
    """Each cluster that forms as phones are merged, by each state in turn: (sets, phones)."""
    phones = len(by_state)
    sets = list(np.eye(phones, dtype=bool))
    for state in range(STATES):
        members, sums = np.eye(phones, dtype=bool), by_state[:, state].copy()
        sums[SILENCE] = by_state[SILENCE, 0]
        members, sums = members[sums[:, 0] > 0], sums[sums[:, 0] > 0]
        sums /= np.sqrt(sums[:, :1])  # so that rare phones do not all merge first
        while len(sums) > 2:
            own = pooled_likelihood(sums, floor)  # loss[i, j] = L(i) + L(j) - L(i and j)
            loss = own[:, None] + own - pooled_likelihood(sums[:, None] + sums, floor)
            np.fill_diagonal(loss, np.inf)
            keep, drop = sorted(np.unravel_index(loss.argmin(), loss.shape))
            sums[keep] += sums[drop]
            members[keep] |= members[drop]
            sets.append(members[keep].copy())
            sums, members = np.delete(sums, drop, 0), np.delete(members, drop, 0)
    return np.unique(sets, axis=0)


def grow_tree(
    phones: list[str], seen: ContextSums, leaves: int, least_frames: float = LEAST_FRAMES
) -> tuple[ContextTree, Array]:
    """The tree, and the sums of each of its pdfs."""
    phone, state, *context = np.unravel_index(seen.keys, _key_shape(len(phones)))
    floor, root = variance_floor(seen.sums), phone * STATES + state
    by_state = sum_rows(root, seen.sums, len(phones) * STATES).reshape(len(phones), STATES, -1)
    width = max(len(phones), 4)
    sets = np.pad(phone_sets(by_state, floor), [(0, 0), (0, width - len(phones))])
    sets = np.vstack([[np.isin(np.arange(width), places) for places in PLACE_SETS], sets])
    askable = {PLACE: np.arange(len(PLACE_SETS))} | dict.fromkeys((LEFT, RIGHT), np.arange(len(PLACE_SETS), len(sets)))
    roots, nodes = ContextTree.monophones(phones).roots, np.zeros((leaves, 4), "i4")
    queue: list[tuple[float, int, int, int, Array, Array]] = []
    order = count()

    def offer(rows: Array, branch: Array) -> None:
        """Queues the best split of the leaf with these contexts. `branch` is the one-element view that points at it."""
        total, best = seen.sums[rows].sum(axis=0), (0.0, 0, 0)
        for about, questions in askable.items():
            # The sums of each question's yes side, (questions, 1 + 2 dims); it gains L(yes) + L(no) - L(both).
            yes = sets[questions] @ sum_rows(context[about][rows], seen.sums[rows], width)
            gains = (
                pooled_likelihood(yes, floor) + pooled_likelihood(total - yes, floor) - pooled_likelihood(total, floor)
            )
            gains[np.minimum(yes[:, 0], total[0] - yes[:, 0]) < least_frames] = 0
            best = max(best, (gains.max(), about, questions[gains.argmax()]))
        heapq.heappush(queue, (-best[0], next(order), best[1], best[2], rows, branch))

    for number in range((GARBAGE + 1) * STATES, roots.size):
        offer(np.flatnonzero(root == number), roots.reshape(-1)[number : number + 1])
    used = 0
    while len(queue) + GARBAGE + 1 < leaves and -queue[0][0] >= LEAST_GAIN:
        _, _, about, question, rows, branch = heapq.heappop(queue)
        branch[0], nodes[used, :2], yes = used, (about, question), sets[question, context[about][rows]]
        offer(rows[yes], nodes[used, 2:3])
        offer(rows[~yes], nodes[used, 3:4])
        used += 1
    sums = [by_state[SILENCE].sum(axis=0), by_state[GARBAGE:].sum(axis=(0, 1))]
    for *_, rows, branch in sorted(queue, key=lambda leaf: leaf[1]):
        branch[0] = ~len(sums)
        sums.append(seen.sums[rows].sum(axis=0))
    return ContextTree(phones, roots, nodes[:used], sets), np.array(sums)
