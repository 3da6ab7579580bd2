"""Wake words heard while the device speaks as loudly as the user, through a real sound server, in real time.

    python -m tools.check_barge_in WAKE_WORDS TALK ROOM_RESPONSE

The device says TALK, then the wake words themselves, which must not fire.
"""

import argparse
from collections.abc import Sequence

import numpy as np

import rtasr
from rtasr.audio.files import read_audio
from rtasr.audio.mixing import speech_power
from rtasr.audio.samples import RATE
from rtasr.storage import Array
from tools.scenes import Clip, read_clips
from tools.sound_server import CANCELLER, new_room

LEVEL = 0.03  # root mean square of both talkers at the microphone
PLAYED = 0.08  # of the device's speech as it is played, 22 dB under full scale
HISS = 3e-4
LEAD, GAP = 30.0, 1.0  # seconds in which the canceller settles, and between wake words


def levelled(clips: Sequence[Clip], gap: float) -> list[Array]:
    return [np.pad(one.samples * LEVEL / speech_power(one.samples) ** 0.5, (0, round(gap * RATE))) for one in clips]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("wake_words", "talk", "response"):
        parser.add_argument(name)
    parser.add_argument("--every", type=int, default=2, help="use each so-manieth wake word")
    parser.add_argument("--model", action="append")
    parser.add_argument("--canceller", default=CANCELLER, help="arguments of module-echo-cancel")
    args = parser.parse_args()
    clips = read_clips(args.wake_words, args.every)
    spoken = levelled(clips, GAP)
    bounds = LEAD + np.cumsum([0, *map(len, spoken)]) / RATE
    user = np.concatenate([np.zeros(round(LEAD * RATE)), *spoken])
    own_words = levelled(clips[::4], 0)
    device = np.concatenate([np.resize(np.concatenate(levelled(read_clips(args.talk, 20), 0)), len(user)), *own_words])
    device *= PLAYED / LEVEL
    user = np.pad(user, (0, len(device) - len(user))) + np.random.default_rng(0).normal(0, HISS, len(device))
    with new_room() as room:
        room.add_loudspeaker(read_audio(args.response))
        room.set_loudness(device[: 6 * RATE], LEVEL**2)
        room.cancel_echo(args.canceller)
        raw, cancelled = room.recorded({"room": user, "spoken": device}, "room.monitor", "heard")
    for model in args.model or [None]:
        recognizer = rtasr.Recognizer(rtasr.Keywords(sorted({clip.text for clip in clips})), model=model)
        for name, samples in (("device silent", user), ("no canceller", raw), ("with the canceller", cancelled)):
            recognizer.reset()
            fired = [event for event in recognizer.feed(samples) + recognizer.flush() if event.kind == "final"]
            turns = [(int(np.searchsorted(bounds, event.start + 0.1)) - 1, event.text) for event in fired]
            hits = set(turns) & {(turn, clip.text) for turn, clip in enumerate(clips)}
            own = sum(turn == len(clips) for turn, _ in turns)
            print(
                f"{name:19} {100 * len(hits) / len(clips):5.1f}% of {len(clips)} heard, {own} of the device's own "
                f"{len(own_words)} fired, {len(fired) - len(hits) - own} other false alarms"
            )


if __name__ == "__main__":
    main()
