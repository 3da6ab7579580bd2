"""The second pass by a network, which hears each candidate whole and leaves the first pass as it is."""

from dataclasses import replace

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.ext.acoustic.utterance import utterance_inputs
from rtasr.ext.confidence.stretches import extent
from rtasr.ext.confidence.verifier import PosteriorVerifier
from rtasr.ext.features.frontend import FrontEnd
from rtasr.ext.stream.loop import Lane
from rtasr.search.decoder import Searcher
from rtasr.storage import Array

SURE_SILENCE = -7  # log odds of speech
EDGE = 6  # frames of it that are searched, since a stop's closure sounds like none


class NetworkPass(Searcher):
    own_scores = True
    hidden: Array  # the values at the network's tap, of what it has heard, until `finish`

    def __init__(self, model: Model, lane: Lane, preset: str | None = None) -> None:
        stored = model.second_pass
        assert stored
        self._scorer = stored.network.scorer(model.stay)
        self._scorer.silence_bonus = stored.search.silence_bonus
        super().__init__(replace(model, search=stored.search, confidence=stored.confidence), self._scorer, preset)
        self.verifier = PosteriorVerifier(self._scorer, model.tree.phone_of_pdf)
        self.environment = model.features.environment(lane.front.frames)
        self.scorer.bind(self.environment)

    def hear(self, lane: Lane, speech: range, searched: range, path: Array | None, earliest: int) -> range:
        settings, now = lane.settings, lane.front.frames.count
        first = max(speech.start - settings.heard_before, earliest, now - lane.front.remembered + FRAMES_PER_STEP)
        window = range(first, max(first + 1, min(speech.stop + settings.heard_after, searched.stop + 8, now)))
        origin = first - first % FRAMES_PER_STEP
        self.hidden = self._scorer.hear(utterance_inputs(*lane.front.spectra(origin, window.stop)), origin)
        self.environment.measure(max(0, first - settings.noise_before // 2), speech.start, window.stop)
        return window

    def hear_apart(self, lane: Lane, end: range) -> None:
        """Hears the end of its window again by itself, so that it is no other voice's background."""
        origin = end.start - end.start % FRAMES_PER_STEP
        self._scorer.hear_apart(utterance_inputs(*lane.front.spectra(origin, end.stop)))

    def worth_searching(self, window: range) -> range:
        sound = extent(self.scorer.speech(window.start, window.stop), SURE_SILENCE, window.start)
        return range(max(window.start, sound.start - EDGE), min(window.stop, sound.stop + EDGE)) if sound else window

    def finish(self) -> None:
        self._scorer.forget()
        self.hidden = np.zeros((0, 0), np.float32)


class Recording:
    """A whole 16 kHz recording, at least a frame long, as the network hears it."""

    def __init__(self, model: Model, samples: Array) -> None:
        assert model.second_pass
        most = len(samples) // model.features.step
        front = FrontEnd(model.features, 1 << most.bit_length(), most)
        front.feed(samples)
        self.frames, self.scorer = front.frames.count, model.second_pass.network.scorer(model.stay)
        self.inputs = utterance_inputs(*front.spectra(0, self.frames))
        self.scorer.silence_bonus = model.second_pass.search.silence_bonus
        self.scorer.bind(model.features.environment(front.frames))
        self.hidden = self.scorer.hear(self.inputs, 0)
