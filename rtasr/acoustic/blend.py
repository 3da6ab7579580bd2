"""Several models as one, whose score is the mean of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.ext.acoustic.blend import BlendScorer
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.storage import Array, require


@dataclass(eq=False, repr=False)
class _Blend:
    models: Sequence[Model]
    weights: Sequence[float]

    def scorer(self, stay: Array, compensation: str | None) -> Scorer:
        scorer = self.models[0].scorer(compensation)
        for count, model in enumerate(self.models[1:], 1):
            share = sum(self.weights[:count]) / sum(self.weights[: count + 1])
            scorer = BlendScorer(scorer, model.scorer(compensation), share, stay)
        return scorer


def blend(models: Sequence[Model], weights: Sequence[float] | None = None) -> Model:
    """They must share a tree and a front end. The lexicon, settings and confidence are the first one's."""
    first, features = models[0], max((model.features for model in models), key=lambda one: one.cepstra)
    for model in models:
        same_tree = all(
            np.array_equal(getattr(model.tree, part), getattr(first.tree, part)) for part in ("roots", "nodes")
        )
        same_front = vars(replace(model.features, cepstra=features.cepstra)) == vars(features)
        require(same_tree and same_front, "only models with the same tree and front end can be combined in the search")
    acoustics: Any = _Blend(models, weights or [1] * len(models))
    return replace(first, features=features, acoustics=acoustics, search=replace(first.search, silence_bonus=0))
