"""What a hypothesis has to show for itself, and the event that it becomes."""

from collections.abc import Callable, Sequence
from math import exp, log, sqrt
from typing import NamedTuple

from rtasr.acoustic.model import Model
from rtasr.events import Alternative, Event, Word
from rtasr.ext.confidence.verifier import Verifier
from rtasr.ext.features.environment import Environment
from rtasr.search.decoder import Hypothesis
from rtasr.storage import Array

Evidence = dict[str, float]
POSTERIOR_SCALE = 0.1
LONG = 48  # phones; beyond it, length proves nothing more


class HeardWord(NamedTuple):
    number: int
    start: int  # frames
    end: int
    phones: int
    score: float  # of the verifier, summed over the phones
    worst: float
    acoustic: float  # cost against the background
    rushed: int  # phones of the least possible length


class Candidate(NamedTuple):
    cost: float
    words: list[HeardWord]
    path: Array


def verify(
    hypotheses: Sequence[Hypothesis], verifier: Verifier, environment: Environment, origin: int, weight: float
) -> list[Candidate]:
    """Best first, once the verifier has had `weight` nats a unit of say."""
    known: dict[int, float] = {}
    found = []
    for cost, path in hypotheses:
        if words := [HeardWord(*word) for word in verifier.words(environment, origin, path, known)]:
            found.append(Candidate(cost - weight * sum([word.score for word in words]), words, path))
    return sorted(found, key=lambda one: one[:2])


def with_whole_wildcards(candidates: list[Candidate], accepts: Callable[[list[int]], bool]) -> list[Candidate]:
    """A wildcard counts once, however many pieces it was heard in, unless the sentence has two in a row."""
    found: dict[tuple[int, ...], Candidate] = {}
    for candidate in candidates:
        words = candidate.words
        for place in range(len(words) - 1, 0, -1):
            first, second = words[place - 1 : place + 1]
            if not (first.phones or second.phones):
                whole = first._replace(end=second.end, acoustic=first.acoustic + second.acoustic)
                joined = [*words[: place - 1], whole, *words[place + 1 :]]
                words = joined if accepts([word.number for word in joined]) else words
        found.setdefault(tuple([word.number for word in words]), candidate._replace(words=words))
    return list(found.values())


def signal_to_noise(environment: Environment) -> float:
    """From 0 at about 0 dB to 1 at about 35 dB."""
    return min((environment.peak - environment.noise_level) / 8, 1)


def acoustic_evidence(words: Sequence[HeardWord], environment: Environment) -> Evidence:
    _, _, _, counts, scores, worsts, costs, rushed = zip(*words, strict=True)
    phones, frames = max(sum(counts), 1), max(sum([w.end - w.start for w in words if w.phones]), 1)
    score, ratio, length = sum(scores) / phones, max(-4, min(-sum(costs) / frames, 5)), log(min(phones, LONG) / 6)
    snr = signal_to_noise(environment)
    return {
        "score": score,
        "ratio": ratio,
        "length": length,
        "snr": snr,
        "score by length": score * length,
        "ratio by length": ratio * length,
        "score by snr": score * snr,
        "ratio by snr": ratio * snr,
        # However long it is, a phrase that fits little better than the background was not said.
        "misfit": min(ratio - 1, 0) * max(length + 1, 0),
        "poor phones": min(score + 1, 0) * max(length + 1, 0),
        "short and faint": min(length, 0) * (1 - snr),
        "worst phone": min(worsts),
        "worst phone by snr": min(worsts) * 2 * (snr - 0.7),  # noise can hide a phone; in quiet, it was not said
        "worst word": min([total / sqrt(count + 2) for total, count in zip(scores, counts, strict=True)]),
        "rushed": sum(rushed) / phones,
        "pace": min(log(frames / phones / 9), 0),
        "drawl": max(log(frames / phones / 20), 0),
    }


def with_other_speech(facts: Evidence, **amounts: float) -> Evidence:
    """In noise, what seems to be other speech is often just the noise, so it has a weight that goes with the SNR."""
    return facts | amounts | {"other speech by snr": sum(amounts.values()) * facts["snr"]}


def posteriors(candidates: Sequence[Candidate | Hypothesis]) -> list[float]:
    weights = [exp(POSTERIOR_SCALE * (candidates[0].cost - one.cost)) for one in candidates]
    return [weight / sum(weights) for weight in weights]


def word_evidence(candidates: Sequence[Candidate], shares: Sequence[float], environment: Environment) -> list[Evidence]:
    """For each word of the best candidate."""
    best, snr, found = candidates[0].words, signal_to_noise(environment), []
    support = [shares[0]] * len(best)
    for rival, share in zip(candidates[1:], shares[1:], strict=True):
        spans = {word.number: word for word in rival.words}
        for place, word in enumerate(best):
            same = spans.get(word.number)
            if same and not (same.start < word.end and word.start < same.end):  # the word may come twice
                same = next(
                    (w for w in rival.words if w.number == word.number and w.start < word.end and word.start < w.end),
                    None,
                )
            support[place] += share * bool(same)
    for word, posterior in zip(best, support, strict=True):
        phones = max(word.phones, 1)
        ratio = max(-4, min(-word.acoustic / (word.end - word.start), 5))
        found.append(
            {
                "score": word.score / phones,
                "worst phone": word.worst,
                "ratio": ratio,
                "posterior": posterior,
                "length": log(phones),
                "snr": snr,
            }
        )
    return found


def make_event(
    model: Model,
    names: Sequence[str],
    candidates: Sequence[Candidate],
    shares: Sequence[float],
    confidence: float,
    each: Sequence[Evidence],
) -> Event:
    seconds, judge = model.features.frame_seconds, model.confidence.word
    words = [
        Word(names[word.number], round(word.start * seconds, 3), round(word.end * seconds, 3), judge(evidence))
        for word, evidence in zip(candidates[0].words, each, strict=True)
    ]
    # The rivals share the chance that the best is wrong, but none can then seem likelier than it.
    rest = min(confidence / shares[0], (1 - confidence) / max(1 - shares[0], 1e-9))
    alternatives = [
        Alternative(" ".join([names[word.number] for word in one.words]), rest * share if place else confidence)
        for place, (one, share) in enumerate(zip(candidates, shares, strict=True))
    ]
    return Event("final", alternatives[0].text, confidence, words[0].start, words[-1].end, words, alternatives)
