"""A made-up language of buzzes and hisses, with its own phone set, for training a model in seconds."""

import numpy as np
import soundfile
from scipy.signal import iirpeak, lfilter

RATE = 16000
PHONES = {
    "ä": (750, 1250),
    "í": (300, 2300),
    "ʊ": (350, 800),
    "m": (230, 1500),
    "l": (480, 1800),
    "ʃ": (3000, 3600),
    "s": (5500, 6500),
    "k": (1700, 2600),
}
HISSED = "ʃsk"
WORDS = {"ka": "k ä", "misu": "m í s ʊ", "tila": "ʃ í l ä", "sul": "s ʊ l", "amik": "ä m í k", "лушá": "l ʊ ʃ ä"}
LEXICON = "".join(f"{word} {phones}\n" for word, phones in WORDS.items()) + "sul(2) s ʊ l ä\n"


class Talker:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.period, self.size = self.random.integers(80, 150), self.random.uniform(0.94, 1.06)

    def phone(self, name):
        length = int(self.random.uniform(0.07, 0.14) * RATE)
        source = (
            self.random.normal(size=length)
            if name in HISSED
            else (np.arange(length) % self.period == 0) - 1 / self.period
        )
        sound = sum(
            lfilter(*iirpeak(hertz * self.size * self.random.uniform(0.97, 1.03), 7, RATE), source)
            for hertz in PHONES[name]
        )
        return sound / sound.std() * (0.02 if name in HISSED else 0.08) * np.hanning(length) ** 0.2

    def say(self, text):
        parts = [np.zeros(RATE // 4)]
        for word in text.split():
            parts += [*map(self.phone, WORDS[word].split()), np.zeros(self.random.choice([0, 0, RATE // 8]))]
        audio = np.concatenate([*parts, np.zeros(RATE // 4)])
        return (audio + self.random.normal(0, 5e-4, len(audio))).astype("f4")


def write_corpus(folder, speakers=10, each=12):
    folder.mkdir(exist_ok=True)
    rows = ["path\tspeaker\ttext"]
    for speaker, talker in enumerate(map(Talker, range(speakers))):
        for number in range(each):
            text = " ".join(talker.random.choice(list(WORDS), 1 + number % 4))
            soundfile.write(folder / f"{speaker}-{number}.wav", talker.say(text), RATE)
            rows.append(f"{speaker}-{number}.wav\ts{speaker}\t{text}")
    (folder / "manifest.tsv").write_text("\n".join(rows) + "\n")
    (folder / "lexicon.txt").write_text(LEXICON)
    return folder
