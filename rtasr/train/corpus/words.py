"""Whole-word models: without a lexicon, each word gets a chain of phones of its own, as long as it is usually said."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rtasr.audio.manifest import Utterance
from rtasr.features.config import FeatureConfig
from rtasr.language.lexicon import Lexicon
from rtasr.language.pronouncer import bare
from rtasr.storage import require
from rtasr.train.corpus.prepare import transcript_tokens
from rtasr.train.gmm.recipe import Recipe

WHOLE_WORD_RECIPE = Recipe(gaussians=4, orders=3, transform="none", context=False, classes=24, variance_prior=20)
WHOLE_WORD_COPIES = 8
FRAMES_PER_PHONE = 9
MOST_PHONES = 16
MOST_WORDS = 200
MEASURED = 20  # recordings of each text
SPEECH_RANGE = 5.5  # nats under the peak


def whole_word_lexicon(utterances: Sequence[Utterance], features: FeatureConfig) -> Lexicon:
    by_text = defaultdict(list)
    for utterance in utterances:
        by_text[tuple(map(bare, transcript_tokens(utterance.text)))].append(utterance)
    count = len({word for words in by_text for word in words})
    require(count <= MOST_WORDS, f"{count} different words are too many for whole-word models; give a --lexicon")
    lengths = defaultdict(list)
    for words, group in by_text.items():
        for utterance in group[:MEASURED]:
            with suppress(OSError, ValueError):  # it is named when the features are made
                environment = features.measured(features.analyse(utterance.audio()))
                _, levels, silent = environment.frames.arrays()
                frames = np.count_nonzero(
                    (levels > max(environment.peak - SPEECH_RANGE, environment.quiet)) & (silent == 0)
                )
                for word in words:
                    lengths[word].append(frames * len(word) / len("".join(words)))
    require(lengths, "none of the recordings can be read")
    sizes = {
        word: int(np.clip(round(np.median(frames) / FRAMES_PER_PHONE), 3, MOST_PHONES))
        for word, frames in lengths.items()
    }
    return Lexicon.build({word: [[f"{word}.{place}" for place in range(1, size + 1)]] for word, size in sizes.items()})
