"""Makes a model's open vocabulary from the words of its training transcripts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.acoustic.open_vocabulary import OpenVocabulary
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.language.pronouncer import tokens
from rtasr.language.vocabulary import vocabulary

MOST_WORDS = 2500
POWER = 0.7  # of the counts, which evens them out: commands are not like books
LANGUAGE_WEIGHT = 3.0


def with_open_vocabulary(model: Model, texts: Iterable[str]) -> Model:
    """Each different text counts once, so that a corpus's few prompts do not crowd out the language."""
    pronouncer = vocabulary(model).pronouncer(guessing=False)
    counts = Counter(word for text in sorted(set(texts)) for word in tokens(text))
    words = [word for word, _ in counts.most_common() if pronouncer.can_say(word)][:MOST_WORDS]
    weights = np.array([counts[word] for word in words]) ** POWER
    loop = WordAutomaton.loop(words, enumerate((-np.log(weights / weights.sum())).tolist()))
    graph = compile_graph(loop, pronouncer.readings, model.tree, model.stay, Costs(LANGUAGE_WEIGHT, 0, 2))
    return replace(model, open_vocabulary=OpenVocabulary.of(words, graph))
