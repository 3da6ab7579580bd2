"""Fits the templates' confidence to a user's own takes and negatives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rtasr.confidence.classifier import Logistic
from rtasr.confidence.fitting import fit_logistic
from rtasr.storage import Array, require
from rtasr.stream.templates import shipped_confidence
from rtasr.witness import Witness

if TYPE_CHECKING:
    from rtasr.templates.store import Templates

MOST_POSITIVES = 60


def refit(templates: "Templates", negatives: Sequence[Array]) -> Logistic:
    """Each take, tried against the others, is an example of what must fire."""
    require(negatives, "refitting needs at least one recording that must not fire")
    takes, counts = templates.takes(), templates.words
    usable = [index for index, (word, _) in enumerate(takes) if counts[word] > 1]
    require(usable, "refitting needs two takes of at least one word")
    witness, right = Witness(templates, threshold=1), []
    wrong = [verdict.evidence for samples in negatives for verdict in witness.verdicts(samples)]
    for index in usable[:: 1 + len(usable) // MOST_POSITIVES]:
        witness.set_target(templates.without(index))
        right += [
            verdict.evidence for verdict in witness.verdicts(takes[index][1]) if verdict.event.text == takes[index][0]
        ]
    weights = np.repeat([max(1, 30 / max(len(side), 1)) for side in (right, wrong)], [len(right), len(wrong)])
    return fit_logistic(right + wrong, [True] * len(right) + [False] * len(wrong), shipped_confidence(), 1, weights)
