"""The close comparison on a hidden layer of the second pass, which tells words apart far better than voices."""

from collections.abc import Sequence
from math import log, log1p
from typing import NamedTuple

import numpy as np

from rtasr.acoustic.model import Model
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE, to_mono
from rtasr.confidence.evidence import signal_to_noise
from rtasr.ext.acoustic.hybrid import FRAMES_PER_STEP
from rtasr.ext.acoustic.scorer import Scorer
from rtasr.ext.confidence.stretches import nearness
from rtasr.ext.templates.symmetric import warp
from rtasr.search.second_pass import NetworkPass, Recording
from rtasr.storage import Array
from rtasr.templates.comparison import ALONE, CepstralComparison, Match, match_evidence, word_cost
from rtasr.templates.confidence import CEPSTRAL, shipped_confidence
from rtasr.templates.space import MOST_BACKGROUND

PENALTY = 0.05  # of a step off the diagonal
NOISY_SNR = 15  # dB, of the version of each take for noisy rooms
NOISY_ROOM = 5.7  # nats of the peak over the noise
BURIED_SNR = 0.35  # about 8 dB; below it the noise that is added to the takes makes them all fit
WORST_SPAN = 5  # steps
RIVALS, PROPOSALS = 5, 2  # the network's best words, and the quick pass's, are also compared on cepstra
VOICE_DISTANCES, CEPSTRAL_SHARES = (0.33, 0.47), (0.8, 0.1)  # cepstra count for less as the voice seems another's
HOPELESS = 0.52  # a distance that no rival on cepstra is worth the time for
SUREST = 0.998
USUAL_SPREAD = 0.2  # between one person's takes
SPREADS = (0.14, 0.3)  # takes that are copies must not shut others out, nor careless ones let all in
SPOTTING_SLACK = 6  # frames; speech farther from the quick pass's match belongs to other words


class Embedding(NamedTuple):
    vectors: Array  # (steps, channels), of unit length
    speech: Array  # (steps,): the probability of the foreground's speech, which is the price of leaving a step out

    @classmethod
    def of(cls, hidden: Array, scorer: Scorer, origin: int) -> "Embedding":
        odds = scorer.speech(origin, origin + FRAMES_PER_STEP * len(hidden))[::FRAMES_PER_STEP]
        return cls(hidden / np.float32(np.sqrt(hidden.shape[1])), (1 + np.tanh(odds / 2)) / 2)

    @classmethod
    def of_take(cls, model: Model, samples: Array) -> list["Embedding"]:
        """As it is, and then in noise, without the silence round the word."""
        audio = to_mono(samples)
        noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).normal(size=len(audio) + 1)) * _tilt(len(audio) + 1))
        noise = np.resize(noise, len(audio)) * np.sqrt(speech_power(audio) / noise.var() / 10 ** (NOISY_SNR / 10))
        recordings = [Recording(model, one) for one in (audio, (audio + noise).astype("f4"))]
        versions = [cls.of(one.hidden, one.scorer, 0) for one in recordings]
        steps = np.flatnonzero(versions[0].speech >= versions[0].speech.max() / 2)
        return [cls(*(part[steps[0] : steps[-1] + 1].copy() for part in version)) for version in versions]

    def distances(self, takes: Sequence["Embedding"]) -> Array:
        """From each take: the least cost of a warping, for each step of the two."""
        lengths = np.array([len(take.vectors) for take in takes])
        cosines = np.concatenate([take.vectors for take in takes]) @ self.vectors.T
        costs = warp(1 - cosines, np.cumsum([0, *lengths], dtype="i4"), self.speech, PENALTY)
        return costs / (lengths + self.speech.sum())

    def path(self, take: "Embedding") -> tuple[Array, Array]:
        """Along the best warping: this one's steps, and their distances from the take's."""
        distances = 1 - take.vectors @ self.vectors.T
        pairs = warp(distances, np.array([0, len(distances)], "i4"), self.speech, PENALTY, True)
        return pairs[:, 1], distances[pairs[:, 0], pairs[:, 1]]


def _tilt(samples: int) -> Array:
    """The spectrum of a household's noise: flat to 400 Hz, and then falling by 6 dB an octave."""
    return 1 / np.hypot(1, np.fft.rfftfreq(samples, 1 / RATE) / 400)


def _cepstral_odds(match: Match | None, word: int) -> float:
    """What the comparison on cepstra alone makes of this word, from -1 to 1."""
    if not match or match.words[0] != word:
        return -1.0
    chance = min(max(shipped_confidence(CEPSTRAL)(match.evidence | ALONE), 1 - SUREST), SUREST)
    return log(chance / (1 - chance)) / log(SUREST / (1 - SUREST))


def spread(takes: list[Embedding]) -> float:
    """How far a take lies from its nearest fellow, which is mostly one by the same person."""
    gaps = [take.distances(takes[:i] + takes[i + 1 :]).min() for i, take in enumerate(takes[:5]) if takes[1:]]
    return float(np.clip(np.mean([*gaps, USUAL_SPREAD]), *SPREADS))


class NetworkComparison:
    """The best few words are then compared on cepstra too, which know the teacher's own voice better."""

    def __init__(self, model: Model, cepstral: CepstralComparison, takes: list[list[list[Embedding]]]) -> None:
        """`takes` holds the versions of each take of each word."""
        self.lane, self.cepstral, self.network = cepstral.lane, cepstral, NetworkPass(model, cepstral.lane)
        self.takes, self.spreads = takes, dict[int, float]()

    def hear(self, speech: range, room: range, spotting: bool) -> tuple[Embedding, range]:
        """A word must account for all the speech that is as near as `speech`, or when `spotting` only for that."""
        window = self.network.hear(self.lane, speech, room, None, room.start)
        window = range(window.start - window.start % FRAMES_PER_STEP, window.stop)
        heard = Embedding.of(self.network.hidden, self.network.scorer, window.start)
        self.network.finish()
        frames, slack = np.array(window), SPOTTING_SLACK * spotting
        inside = (frames >= speech.start - slack) & (frames < speech.stop + slack)
        if inside.any() and not spotting:
            inside = nearness(self.lane.front.frames.levels(window.start, window.stop), inside)
        heard.speech[:] *= inside[::FRAMES_PER_STEP]
        return heard, window

    def compare(
        self, words: list[int], quick_costs: Array, heard: Embedding, window: range, may_reject: bool = False
    ) -> Match:
        environment = self.network.environment
        noisy = environment.peak - environment.noise_level < NOISY_ROOM
        takes = {word: [versions[noisy] for versions in self.takes[word]] for word in words}
        every = heard.distances([take for own in takes.values() for take in own])
        distances = dict(zip(words, np.split(every, np.cumsum(list(map(len, takes.values())))[:-1]), strict=True))
        costs = {word: word_cost(own) for word, own in distances.items()}
        rivals = list(dict.fromkeys(sorted(costs, key=costs.__getitem__)[:RIVALS] + words[:PROPOSALS]))
        hopeless = may_reject and costs[rivals[0]] > HOPELESS
        second = self.cepstral.compare(rivals[:1] if hopeless else rivals, quick_costs, window)
        cepstral = dict.fromkeys(words, MOST_BACKGROUND)
        if second:
            found = np.minimum(second.distance + np.array(second.gaps), MOST_BACKGROUND).tolist()
            cepstral |= dict(zip(second.words, found, strict=True))
        share = float(np.interp(min(cepstral.values()), VOICE_DISTANCES, CEPSTRAL_SHARES))
        mixed = {word: (1 - share) * cost + share * cepstral[word] for word, cost in costs.items()}
        words = sorted(mixed, key=mixed.__getitem__)
        word, own = words[0], distances[words[0]]
        take, best = takes[word][own.argmin()], mixed[word] - (1 - share) * (costs[word] - float(own.min()))
        steps, along = heard.path(take)
        first, end, gaps = int(steps[0]), int(steps[-1]) + 1, [mixed[one] - best for one in words]
        stop = min(window.start + FRAMES_PER_STEP * end, window.stop)
        start = min(window.start + FRAMES_PER_STEP * first, stop - 1)
        if word not in self.spreads:
            self.spreads[word] = spread([take[0] for take in self.takes[word]])
        snr = signal_to_noise(environment)
        facts = match_evidence(along, WORST_SPAN, gaps, self.spreads[word], len(self.takes), snr) | {
            "stretch": abs(log((end - first) / len(take.vectors))),
            "length": log((end - first) * FRAMES_PER_STEP / 50),
            "left out": log1p(float(heard.speech[:first].sum() + heard.speech[end:].sum())),
            "speech": float(heard.speech[first:end].mean()),
            "buried": max(1 - snr / BURIED_SNR, 0),
            "cepstral distance": log(cepstral[word] / 0.3),
            "cepstral odds": _cepstral_odds(second, word),
            "voice distortion": log(max(self.cepstral.distortion(range(start, stop)), 0.03) / 0.2),
        }
        # Beaten rivals vouch for a strange voice.
        facts["voice by choice"] = facts["voice distortion"] * facts["choice"]
        return Match(words, float(along.mean()), gaps, start, stop, facts)
