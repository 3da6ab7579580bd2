"""Trains the grapheme-to-phoneme model: align letters with phones by EM, then count graphone n-grams."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rtasr.language import ngrams
from rtasr.language.g2p import COST_STEP, G2p
from rtasr.language.lexicon import Pronunciation
from rtasr.storage import Array

ORDER = 7
MOST_NGRAMS = 300_000
ITERATIONS = 8


def train_g2p(entries: Iterable[tuple[str, list[Pronunciation]]]) -> G2p:
    pairs = [(word, phones) for word, choices in entries for phones in choices if len(phones) <= 2 * len(word) <= 80]
    letters = "".join(sorted({letter for word, _ in pairs for letter in word}))
    numbers, phone_count = {letter: number for number, letter in enumerate(letters)}, 1 + max(max(p) for _, p in pairs)
    by_shape = defaultdict(list)
    for word, phones in pairs:
        by_shape[len(word), len(phones)].append([*map(numbers.__getitem__, word), *phones])
    batches = [(np.array(rows)[:, :length], np.array(rows)[:, length:]) for (length, _), rows in by_shape.items()]
    # A graphone is numbered (letter, first phone, second phone), with 0 for no phone.
    weights = np.full((len(letters), phone_count, phone_count), 0.01)
    weights[:, :, 0] = 1
    for _ in range(ITERATIONS):
        counts = sum(_expected_counts(_graphones(*batch, phone_count), weights.ravel()) for batch in batches)
        weights = np.reshape(counts, weights.shape) + 1e-9
        weights /= weights.sum(axis=(1, 2), keepdims=True)
        weights[:, :, 1:] *= 0.2  # or pairs of phones, with a silent letter beside them, take over
    aligned = [_best_alignment(_graphones(*batch, phone_count), weights.ravel()) for batch in batches]
    used = np.unique(np.concatenate([rows.ravel() for rows in aligned]))
    sentences = [row for rows in aligned for row in (2 + np.searchsorted(used, rows)).tolist()]
    table = ngrams.estimate(sentences, 2 + len(used), ORDER, MOST_NGRAMS)
    letter, first, second = np.unravel_index(used, weights.shape)
    bounds = 2 + np.searchsorted(letter, np.arange(len(letters) + 1))
    return G2p(
        letters,
        ranges=np.column_stack([bounds[:-1], bounds[1:]]).astype("i4"),
        sounds=np.vstack([np.zeros((2, 2)), np.column_stack([first, second])]).astype("u2"),
        child_counts=table.child_counts().astype("u2"),
        symbols=table.symbols.astype("u2"),
        costs=np.rint(table.costs / COST_STEP).clip(0, 255).astype("u1"),
        backoffs=np.rint(table.backoffs / COST_STEP).clip(-128, 127).astype("i1"),
    )


def _graphones(letters: Array, phones: Array, phone_count: int) -> list[Array]:
    """For 0, 1 and 2 phones: the graphone of each (word, letter, first phone)."""
    sounds = [np.zeros((len(phones), phones.shape[1] + 1), int), phones * phone_count]
    sounds.append(sounds[1][:, :-1] + phones[:, 1:])
    return [letters[:, :, None] * phone_count**2 + sound[:, None, :] for sound in sounds]


def _steps(graphones: list[Array], weights: Array, before: Array, letter: int) -> Array:
    """(3, words, phones used): the weight of getting there with this letter making 0, 1 or 2 phones."""
    steps = np.zeros((3, *before.shape))
    for made, ids in enumerate(graphones):
        steps[made, :, made:] = before[:, : ids.shape[2]] * weights[ids[:, letter]]
    return steps


def _forward(graphones: list[Array], weights: Array, combine: np.ufunc) -> Array:
    """alpha[i + 1, :, j] = sum, or max, over m of alpha[i, :, j - m] p(phones j - m..j | letter i).

    It is (letters + 1, words, phones + 1), and a letter makes m = 0, 1 or 2 phones.
    """
    words, letters, places = graphones[0].shape
    forward = np.zeros((letters + 1, words, places))
    forward[0, :, 0] = 1
    for letter in range(letters):
        forward[letter + 1] = combine.reduce(_steps(graphones, weights, forward[letter], letter))
    return forward


def _expected_counts(graphones: list[Array], weights: Array) -> Array:
    """Of each graphone: the sum of alpha[i, j] p(graphone) beta[i + 1, j + m], where beta starts at 1 / p(word)."""
    forward = _forward(graphones, weights, np.add)
    backward, used, posteriors = np.zeros_like(forward[0]), [], []
    backward[:, -1] = 1 / np.maximum(forward[-1, :, -1], 1e-300)
    for letter in reversed(range(len(forward) - 1)):
        earlier = np.zeros_like(backward)
        for made, ids in enumerate(graphones):
            onward = weights[ids[:, letter]] * backward[:, made:]
            earlier[:, : ids.shape[2]] += onward
            used.append(ids[:, letter].ravel())
            posteriors.append((forward[letter, :, : ids.shape[2]] * onward).ravel())
        backward = earlier
    return np.bincount(np.concatenate(used), np.concatenate(posteriors), len(weights))


def _best_alignment(graphones: list[Array], weights: Array) -> Array:
    forward = _forward(graphones, weights, np.maximum)
    words = np.arange(forward.shape[1])
    place, best = np.full(len(words), forward.shape[2] - 1), np.zeros((len(words), len(forward) - 1), int)
    for letter in reversed(range(len(forward) - 1)):
        made = _steps(graphones, weights, forward[letter], letter)[:, words, place].argmax(axis=0)
        place -= made
        for count, ids in enumerate(graphones):
            best[made == count, letter] = ids[made == count, letter, place[made == count]]
    return best
