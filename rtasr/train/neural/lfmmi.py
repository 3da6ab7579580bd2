"""Lattice-free MMI (Povey and others, 2016), against a bigram of pdfs, so that fresh noise needs no lattices."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from rtasr.ext.train.sequences import Bigram, given_labels
from rtasr.storage import Array

SCALE = 0.125  # of log likelihoods, against the bigram
BOOST = 0.07  # that a rival gains for each wrong frame
SMOOTHING = 0.2  # the share of cross-entropy, which keeps the outputs fit to stand for speech as a whole
TOLERANCE = 4  # frames that a state may move from where it was aligned


class DenominatorGraph:
    """Every sequence of pdfs, weighted by how they follow each other in `paths`, and timed as the search times them."""

    def __init__(self, paths: Iterable[Array], stay: Array) -> None:
        pairs = np.concatenate([np.array([pdfs[:-1], pdfs[1:]])[:, pdfs[:-1] != pdfs[1:]] for pdfs in paths], axis=1)
        counts = sparse.csr_array((np.ones(pairs.shape[1], "f4"), tuple(pairs)), shape=(len(stay), len(stay)))
        # moves[i, j] = P(j | i leaves) (P(i leaves) / P(i stays))^SCALE; the self-loop's cost is in the likelihoods
        leave = ((1 - stay) / stay) ** SCALE / np.maximum(counts.sum(axis=1), 1)
        moves = sparse.diags_array(leave) @ counts + sparse.eye_array(len(stay))
        self.start = ((counts.sum(axis=0) + 1) / counts.sum()).astype("f4")
        self.log_stay, self._bigram = np.log(stay), Bigram(moves, self.start)

    def gradients(self, outputs: Tensor, log_priors: Array, labels: Tensor) -> Tensor:
        """Of the loss, in a network's outputs (chunks, steps, pdfs), given the labels (chunks, steps, frames).

        It is (1 - SMOOTHING) P(pdf | any sequence) + SMOOTHING softmax(outputs) - P(pdf | labels). The recursions
        are thousands of small steps, so they run on the CPU also beside a GPU.
        """
        scores = outputs.to(torch.float32, copy=True).add_(torch.tensor(self.log_stay - log_priors).to(outputs.device))
        likelihoods = scores.mul_(SCALE).exp_().contiguous().numpy(force=True)
        slopes = given_labels(likelihoods, labels.flatten(1).long().contiguous().numpy(force=True), TOLERANCE)
        self._bigram.slopes(likelihoods, slopes, labels.shape[2], BOOST, 1 - SMOOTHING)
        return torch.from_numpy(slopes).to(outputs).add_(outputs.softmax(2), alpha=SMOOTHING)
