"""What the trainers of the PyTorch networks share: the optimisers, the checkpoint, and the gradient of the loss."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rtasr import storage
from rtasr.acoustic.model import Model
from rtasr.acoustic.tree import GARBAGE
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.storage import Array
from rtasr.train.corpus.workspace import Workspace
from rtasr.train.neural.lfmmi import DenominatorGraph

DECAY = 0.05
FILLER_LEAD = 2.0  # nats that the filler model is given over speech as a whole, as a good state has about five


class Learner:
    """Muon for the hidden matrices, where it learns more from each example than Adam does, and AdamW for the rest."""

    def __init__(self, network: nn.Module, hidden: Iterable[nn.Parameter], pdfs: int, *also_saved: nn.Module) -> None:
        matrices = {weights: None for weights in hidden if weights.ndim == 2}
        rest = [weights for weights in network.parameters() if weights not in matrices]
        self.optimisers = [
            torch.optim.Muon(list(matrices), weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, weight_decay=DECAY, betas=(0.9, 0.98), fused=True),
        ]
        self.network, self.counts = network, np.ones(pdfs)  # of the labels so far
        self._parts: list[Any] = [network, *also_saved, *self.optimisers]

    def update(self, rate: float) -> None:
        nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        self.network.zero_grad()

    @torch.no_grad()
    def gradients(self, outputs: Tensor, labels: Tensor, denominator: DenominatorGraph | None) -> Tensor:
        """Of the loss in the outputs (chunks, steps, pdfs), given the labels (chunks, steps, frames).

        Of cross-entropy, it is softmax(outputs) - the mean of the one-hot labels of a step's frames.
        """
        if denominator:
            return denominator.gradients(outputs, self.log_priors(), labels)
        return outputs.softmax(2).scatter_add_(2, labels, outputs.new_full(labels.shape, -1 / FRAMES_PER_STEP))

    def log_priors(self, with_filler: bool = False) -> Array:
        priors = np.log(np.maximum(self.counts / self.counts.sum(), 1e-6), dtype="f4")
        if with_filler:
            priors[GARBAGE] = np.logaddexp.reduce(priors[GARBAGE + 1 :]) - FILLER_LEAD
        return priors

    def save(self, path: Path, done: int) -> None:
        with storage.replacing(path) as file:
            states = [part.state_dict() for part in self._parts]
            torch.save({"states": states, "counts": torch.from_numpy(self.counts), "done": done}, file)

    def resume(self, path: Path) -> int:
        """How far the run had come."""
        if not path.exists():
            return 0
        saved = torch.load(path, map_location="cpu", weights_only=True)
        for part, state in zip(self._parts, saved["states"], strict=True):
            part.load_state_dict(state)
        self.counts = saved["counts"].numpy()
        return int(saved["done"])


def half_precision(device: str) -> torch.autocast:
    fast = torch.cpu._is_avx512_bf16_supported() if device == "cpu" else torch.cuda.is_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=fast)


def aligned_pdfs(gmm: Model, work: Workspace) -> Iterator[Array]:
    return (take.path["pdfs"].ravel() for shard in work.shards for take in shard.takes(gmm.features, gmm.tree))
