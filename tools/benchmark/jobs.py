"""What the benchmark listens for and to."""

from argparse import ArgumentParser
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from rtasr import LanguageModel, Model, Templates
from rtasr.audio.samples import RATE
from rtasr.cli import options
from rtasr.language.vocabulary import vocabulary
from rtasr.storage import Array
from rtasr.train.corpus import sounds
from tools.scenes import Clip, in_noise, pcm, read_clips

ROOT = Path(__file__).parents[2]
SECONDS = 60
PHRASES = [
    "lights on", "lights off", "open the door", "play some music", "make it warmer", "stop", "banana", "with milk",
    "turn on the kitchen light", "set a timer for twelve minutes",
]  # fmt: skip
KEYWORDS = ["computer", "umbrella", "kitchen light", "hey sunshine"]


class Jobs:
    def __init__(self, folder: Path, talk: str | None, lm: Path | None) -> None:
        self.folder, self.lm = folder, lm
        self.synthetic = read_clips(ROOT / "tests" / "speech")
        self.sentences = read_clips(talk, 20) if talk else self.synthetic
        self.commands = [clip for clip in self.synthetic if clip.text in PHRASES]

    @cached_property
    def arguments(self) -> dict[str, list[str]]:
        """Each target, as the command line names it."""
        words = [word for word, _ in vocabulary(Model.load()).lexicon.items() if word.isalpha() and len(word) > 3]
        names = np.random.default_rng(0).choice(words, (999, 2))
        verbs = ["turn on", "turn off", "open", "close", "play", "stop", "call", "find", "show", "lock"]
        many = PHRASES + [f"{verb} {first} {second}" for verb, (first, second) in product(verbs, names)]
        (self.folder / "many.txt").write_text("\n".join(many))
        if not self.lm:
            LanguageModel.estimate([*many, *(clip.text for clip in self.synthetic)]).save(self.folder / "lm.arpa")
        self.templates(120).save(self.folder / "templates")
        return {
            "10 phrases": [f"--phrase={phrase}" for phrase in PHRASES],
            "10,000 phrases": [f"--grammar={self.folder / 'many.txt'}"],
            "orders grammar": [f"--grammar={Path(__file__).with_name('orders.gram')}"],
            "4 keywords": [f"--keyword={keyword}" for keyword in KEYWORDS],
            "120 templates": [f"--templates={self.folder / 'templates'}"],
            "dictation": [f"--lm={self.lm or self.folder / 'lm.arpa'}"],
        }

    def target(self, name: str) -> Any:
        options.add_target(parser := ArgumentParser())
        return options.target_of(parser.parse_args(self.arguments[name]))

    def templates(self, count: int) -> Templates:
        """Three takes each of made-up words: stretches of the sentences, at three paces."""
        speech, random = np.concatenate([clip.samples for clip in self.sentences]), np.random.default_rng(0)
        templates = Templates()
        while len(templates) < count:
            word, name = np.pad(sounds.excerpt(speech, int(0.7 * RATE), random), RATE // 4), str(random.random())
            try:
                for pace in (0.95, 1, 1.05):
                    templates.add(name, word, RATE * pace)
            except ValueError:
                if name in templates.words:
                    templates.remove(name)
        return templates

    def commands_in(self, noise: Array, snr: float = 20) -> list[Clip]:
        return in_noise(self.commands, [noise], snr)

    @cached_property
    def audio(self) -> dict[str, Array]:
        """A minute of each, as 16-bit samples."""
        random, length = np.random.default_rng(0), SECONDS * RATE
        fan = sounds.steady(length, random)
        made = {
            "quiet": fan / 1000,
            "commands": np.concatenate([clip.samples for clip in self.commands_in(fan)]),
            "talk": np.concatenate([clip.samples for clip in self.sentences]),
            "babble": sounds.babble(length, [clip.samples for clip in self.sentences], random) / 30,
        }
        return {name: pcm(np.resize(samples, length)) for name, samples in made.items()}

    def file(self, seconds: int) -> Path:
        """Of commands."""
        if not (path := self.folder / f"{seconds}.wav").exists():
            soundfile.write(path, np.resize(self.audio["commands"], seconds * RATE), RATE)
        return path
