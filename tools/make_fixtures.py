"""Makes the synthetic speech that the tests and the bundled example use.

    python tools/make_fixtures.py

It needs `pip install piper-tts huggingface_hub`, and downloads two Piper voices that were trained on public-domain
recordings (LJ Speech and LibriVox). Nothing in the models was trained on this speech.
"""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from rtasr.audio.samples import RATE, resample
from rtasr.storage import Array

ROOT = Path(__file__).parent.parent
EXAMPLE = "turn on the kitchen light"
COMMANDS = [
    EXAMPLE, "lights on", "lights off", "open the door", "play some music", "set a timer for twelve minutes",
    "make it warmer", "hey computer", "hey computer lights off", "I asked the computer about the weather today",
    "the train to the city was late again this morning", "banana", "stop", "with milk", "one large coffee",
]  # fmt: skip
OF_A_HOUSE = ["kitchen light", "off", "turn on the reading lamp"]
NEARLY = [
    "lock the door", "unlock the door", "don't open the door", "open the door in ten minutes", "open the window",
    "could you please open the door", "play some music please", "thank you", "yes",
]  # fmt: skip
HESITANT = ["turn on the, uh, kitchen light"]  # the other voice says that as "I"
TAUGHT = ["kitchen", "window", "radio", "umbrella"]  # four takes each


def speak(voice: PiperVoice, text: str, pace: float) -> Array:
    chunks = list(voice.synthesize(text + ".", SynthesisConfig(length_scale=pace)))
    audio = resample(np.concatenate([chunk.audio_float_array for chunk in chunks]), chunks[0].sample_rate)
    sounding = np.flatnonzero(np.abs(audio) > 0.01)
    return 0.5 * audio[max(0, sounding[0] - 160) : sounding[-1] + 160]


def main() -> None:
    folder, rows = ROOT / "tests" / "speech", ["path\tspeaker\ttext"]
    folder.mkdir(exist_ok=True)
    for speaker in ("john", "ljspeech"):
        stem = f"en/en_US/{speaker}/medium/en_US-{speaker}-medium.onnx"
        weights, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (stem, stem + ".json"))
        voice = PiperVoice.load(weights, config)
        takes = [(text, 1.15) for text in COMMANDS] + [
            (word, pace) for word in TAUGHT for pace in (1.1, 1.2, 1.3, 1.25)
        ]
        takes += [(text, 1.15) for text in OF_A_HOUSE + NEARLY]
        others = [(text, 1.15) for text in COMMANDS + HESITANT]
        for number, (text, pace) in enumerate(takes if speaker == "john" else others):
            audio, name = speak(voice, text, pace), f"{speaker}-{number:02}.ogg"
            soundfile.write(folder / name, audio, RATE)
            rows.append(f"{name}\t{speaker}\t{text}")
            if (speaker, text) == ("john", EXAMPLE):
                room = np.random.default_rng(0).normal(0, 5e-4, len(audio) + RATE)
                soundfile.write(ROOT / "models" / "example.flac", np.pad(audio, RATE // 2) + room, RATE)
    (folder / "manifest.tsv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
