"""Trains the spelling-to-sound model without a twentieth of the dictionary, and counts its errors on that part."""

from rtasr.train.corpus.prepare import shuffled
from rtasr.train.g2p import train_g2p
from tools.english import cmudict


def main() -> None:
    entries = list(cmudict().items())
    order, held = shuffled([word for word, _ in entries]), len(entries) // 20
    g2p = train_g2p(entries[place] for place in order[held:])
    guesses = [(g2p.guess(entries[place][0]), entries[place][1]) for place in order[:held]]
    for name, count in (("the first guess", 1), ("every guess that is used", None)):
        wrong = sum(not set(guessed[:count]) & set(right) for guessed, right in guesses)
        print(f"{name} is wrong for {100 * wrong / held:.1f}% of {held} held-out words")


if __name__ == "__main__":
    main()
