"""The beam search of the grapheme-to-phoneme model: each letter becomes one graphone."""

from libc.stdint cimport uint8_t

from rtasr.ext.language.ngram cimport Ngrams

import numpy as np

cdef enum:
    WIDTH = 24


cdef struct Guess:
    float cost
    int context, graphone, before


def best_graphones(Ngrams ngrams not None, const int[:, ::1] choices):
    """choices (letters, 2) is each letter's range of graphones. Returns (cost, graphones), best first."""
    cdef int letter, i, graphone, place, count = 1, kept, letters = choices.shape[0]
    cdef uint8_t[::1] storage = np.empty((letters + 1) * WIDTH * sizeof(Guess), np.uint8)
    cdef Guess *guesses = <Guess *>&storage[0]
    cdef Guess *row
    cdef Guess new
    guesses[0] = Guess(0, ngrams.start, -1, -1)
    for letter in range(letters):
        if not 0 <= choices[letter, 0] < choices[letter, 1] <= ngrams.size:
            raise ValueError("a letter's graphones are out of range")
        row, kept = guesses + (letter + 1) * WIDTH, 0
        for i in range(letter * WIDTH, letter * WIDTH + count):
            for graphone in range(choices[letter, 0], choices[letter, 1]):
                new = Guess(guesses[i].cost, guesses[i].context, graphone, i)
                new.cost += ngrams.advance(&new.context, graphone)
                if letter == letters - 1:
                    new.cost += ngrams.advance(&new.context, ngrams.stop)
                if kept == WIDTH and new.cost >= row[WIDTH - 1].cost:
                    continue
                kept = min(kept + 1, WIDTH)
                place = kept - 1
                while place and row[place - 1].cost > new.cost:
                    row[place] = row[place - 1]
                    place -= 1
                row[place] = new
        count = kept
    found = []
    for i in range(letters * WIDTH, letters * WIDTH + count):
        graphones, place = [], i
        while guesses[place].before >= 0:
            graphones.append(guesses[place].graphone)
            place = guesses[place].before
        found.append((guesses[i].cost, graphones[::-1]))
    return found
