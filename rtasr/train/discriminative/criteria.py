"""The discriminative criteria: what each asks of every phone segment in a lattice."""

from typing import NamedTuple

import numpy as np

from rtasr.ext.search.lattice import expectations
from rtasr.ext.train.arcs import overlaps
from rtasr.search.decoder import Lattice
from rtasr.storage import Array

MUTUAL_INFORMATION = ("mmi", "bmmi")
CRITERIA = (*MUTUAL_INFORMATION, "mpe", "mfa", "msfa", "mrfa")
ACOUSTIC_SCALE = 0.1
BOOST = 0.1  # for each wrong frame
WRONG_FRAME = 0.1  # its cost in frame accuracy
SIGMOID_SLOPE = 0.5


class ArcGradients(NamedTuple):
    weights: Array  # the objective's gradient in each segment's scaled log likelihood
    posteriors: Array
    advantages: Array  # expected accuracy of the paths through each segment, less that of all paths
    objective: float
    phones: int  # in the reference


def accuracies(criterion: str, segments: Array, reference: Array) -> Array:
    """A(q) of each segment q, and 0 for silence. It covers the share f of reference phone z.

    mpe: max_z (2f - 1 for the same phone, else f - 1)      mfa: net / length, net = right - WRONG_FRAME wrong frames
    mrfa: sum_z (f for the same phone, else -WRONG_FRAME f) msfa: 2 sigmoid(SIGMOID_SLOPE net) - 1
    """
    phone, right, same, other = overlaps(segments, reference)
    lengths = segments["end"] - segments["start"]
    net = right - WRONG_FRAME * (lengths - right)
    if criterion == "mfa":
        phone = net / lengths
    elif criterion == "msfa":
        phone = np.tanh(SIGMOID_SLOPE * net / 2)
    elif criterion == "mrfa":  # unlike those two, it never scores a split phone above the truth
        phone = same - WRONG_FRAME * other
    return phone * (segments["unit"] > 0)


def arc_gradients(criterion: str, lattice: Lattice, reference: Array, acoustic_costs: Array) -> ArcGradients:
    """`reference` lists the segments of the right path. Segment q has log score l_q and posterior gamma_q.

    MMI: F = l(reference) - log sum_paths exp l(path), so dF/dl_q = [q in the reference] - gamma_q.
    MPE and its kin: F = E[sum_q A(q)] over the paths, so dF/dl_q = gamma_q (E[sum A | q] - F).
    """
    segments, truth = lattice.segments, lattice.segments[reference]
    scores = -ACOUSTIC_SCALE * (acoustic_costs + segments["graph"])
    phones = max(1, int(np.count_nonzero(truth["unit"])))
    if criterion == "bmmi":
        wrong = segments["end"] - segments["start"] - overlaps(segments, truth)[1]
        scores += BOOST * wrong * (segments["unit"] > 0)
    posteriors, expected, mean, total = expectations(lattice.links, scores, accuracies(criterion, segments, truth))
    if criterion not in MUTUAL_INFORMATION:
        return ArcGradients(posteriors * (expected - mean), posteriors, expected - mean, mean, phones)
    weights = -posteriors
    weights[reference] += 1
    return ArcGradients(weights, posteriors, expected - mean, scores[reference].sum() - total, phones)
