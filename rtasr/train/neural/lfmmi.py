"""Lattice-free MMI (Povey and others, 2016), against a bigram of pdfs, so that fresh noise needs no lattices.

Arrays are (steps or frames, states, chunks): one sparse product moves a whole batch on by a frame.
"""

import warnings
from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.storage import Array

SCALE = 0.125  # of log likelihoods, against the bigram
BOOST = 0.07  # that a rival gains for each wrong frame
SMOOTHING = 0.2  # the share of cross-entropy, which keeps the outputs fit to stand for speech as a whole
TOLERANCE = 4  # frames that a state may move from where it was aligned

Move = Callable[[Tensor], Tensor]


def occupancies(likelihoods: Tensor, repeats: int, start: Tensor, onward: Move, back: Move) -> Tensor:
    """Each state's mean posterior in each row of `likelihoods`, which stands for `repeats` frames."""
    forward: list[Tensor] = []
    for row in likelihoods:
        forward.append((onward(forward[-1]) if forward else start) * row)
        forward[-1] /= forward[-1].sum(0)
        for _ in range(repeats - 1):
            forward.append(onward(forward[-1]).mul_(row))
    result, backward = torch.zeros_like(likelihoods), torch.ones_like(likelihoods[0])
    for row, shares in zip(reversed(likelihoods.unbind()), reversed(result.unbind()), strict=True):
        backward /= (forward[-1] * backward).sum(0) * repeats
        for _ in range(repeats):
            shares.addcmul_(forward.pop(), backward)
            backward = back(backward.mul_(row))
    return result


class DenominatorGraph:
    """Every sequence of pdfs, weighted by how they follow each other in `paths`, and timed as the search times them."""

    def __init__(self, paths: Iterable[Array], stay: Array, device: str = "cpu") -> None:
        pairs = np.concatenate([np.array([pdfs[:-1], pdfs[1:]])[:, pdfs[:-1] != pdfs[1:]] for pdfs in paths], axis=1)
        counts = sparse.csr_array((np.ones(pairs.shape[1], "f4"), tuple(pairs)), shape=(len(stay), len(stay)))
        # moves[i, j] = P(j | i leaves) (P(i leaves) / P(i stays))^SCALE; the self-loop's cost is in the likelihoods
        leave = ((1 - stay) / stay) ** SCALE / np.maximum(counts.sum(axis=1), 1)
        moves = (sparse.diags_array(leave) @ counts + sparse.eye_array(len(stay))).astype("f4")
        self.start = torch.tensor((counts.sum(axis=0) + 1) / counts.sum(), dtype=torch.float32, device=device)[:, None]
        self.log_stay = np.log(stay)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sparse")  # that they are in beta
            self._onward, self._back = (
                torch.sparse_csr_tensor(one.indptr, one.indices, one.data, one.shape, device=device)
                for one in (moves.T.tocsr(), moves.tocsr())
            )

    def posteriors(self, outputs: Tensor, log_priors: Array, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Of the pdfs: given the labels (frames, chunks), and among all sequences."""
        scores = (outputs + outputs.new_tensor(self.log_stay - log_priors)[:, None]).mul_(SCALE)
        likelihoods = scores.sub_(scores.amax(1, keepdim=True)).exp_()
        right = _given_labels(likelihoods, labels)
        likelihoods.addcmul_(likelihoods, right, value=-BOOST)
        return right, occupancies(likelihoods, FRAMES_PER_STEP, self.start, self._onward.matmul, self._back.matmul)

    def gradients(self, outputs: Tensor, log_priors: Array, labels: Tensor) -> Tensor:
        """Of the loss, in a network's outputs (chunks, steps, pdfs), given the labels (chunks, steps, frames)."""
        turned = outputs.flatten(1).T.contiguous().unflatten(0, outputs.shape[1:]).float()
        right, expected = self.posteriors(turned, log_priors, labels.flatten(1).T)
        gradients = expected.lerp_(turned.softmax(1), SMOOTHING).sub_(right).to(outputs.dtype)
        return gradients.flatten(0, 1).T.contiguous().view(outputs.shape)


def _given_labels(likelihoods: Tensor, labels: Tensor) -> Tensor:
    """The states are the runs of equal labels, in their order."""
    frames = torch.arange(len(labels), device=labels.device)
    runs = (labels.diff(dim=0, prepend=labels[:1]) != 0).cumsum(0)
    states = torch.arange(int(runs.max()) + 1, device=labels.device)[:, None]
    pdfs = labels.new_zeros(len(states), labels.shape[1]).scatter_(0, runs, labels)
    pdfs = pdfs.expand(len(likelihoods), -1, -1)
    first, last = (runs[(frames + shift).clamp(0, len(labels) - 1), None] for shift in (-TOLERANCE, TOLERANCE))
    own = likelihoods.gather(1, pdfs).repeat_interleave(FRAMES_PER_STEP, 0) * ((states >= first) & (states <= last))
    shares = occupancies(own, 1, own.new_ones(1), _next_state, lambda values: _next_state(values.flip(0)).flip(0))
    return torch.zeros_like(likelihoods).scatter_add_(1, pdfs, shares.unflatten(0, (-1, FRAMES_PER_STEP)).mean(1))


def _next_state(values: Tensor) -> Tensor:
    moved = values.clone()
    moved[1:] += values[:-1]
    return moved
