"""Makes a model's open vocabulary from the words of its training transcripts."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.acoustic.open_vocabulary import OpenVocabulary
from rtasr.language.compiler import Costs, WordAutomaton, compile_graph
from rtasr.language.pronouncer import tokens
from rtasr.language.vocabulary import vocabulary
from rtasr.train.corpus.workspace import Workspace

MOST_WORDS = 2500
POWER = 0.7  # of the counts, which evens them out: commands are not like books
LANGUAGE_WEIGHT = 3.0


def with_open_vocabulary(model: Model, work: Workspace, also: Iterable[str] = ()) -> Model:
    """Each different text counts once, so that a corpus's few prompts do not crowd out the language.

    The words in `also` are kept however rare they are there.
    """
    pronouncer = vocabulary(model).pronouncer(guessing=False)
    texts = sorted({text for shard in work.shards for text in shard.transcripts().texts})
    said = Counter(re.sub(r"^\W+|\W+$", "", word) for text in texts for word in tokens(text))
    sayable = ((word, count) for word, count in said.most_common() if word and pronouncer.can_say(word))
    counts = dict(islice(sayable, MOST_WORDS))
    usual = int(np.median([*counts.values()]))
    counts |= {word: max(said[word], usual) for word in also if pronouncer.can_say(word)}
    words = list(counts)
    weights = np.array([counts[word] for word in words]) ** POWER
    loop = WordAutomaton.loop(words, enumerate((-np.log(weights / weights.sum())).tolist()))
    graph = compile_graph(loop, pronouncer.readings, model.tree, model.stay, Costs(LANGUAGE_WEIGHT, 0, 2))
    return replace(model, open_vocabulary=OpenVocabulary.of(words, graph))
