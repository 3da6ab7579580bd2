"""The program that records for a Microphone, in a process of its own.

PortAudio lists devices only when it starts, restarting it frees every stream of the process, and it can block for good
on a device that has gone. A process can simply be killed and started again.

On its output, one line of JSON lists the devices. It then reads one line with the stream's settings, and answers with
one. From then on, each block is a byte that says whether audio was lost before it, and float32 samples.
"""

import json
import os
import sys
import threading
from typing import Any


def send(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def answer(**message: Any) -> None:
    send(json.dumps(message).encode() + b"\n")


def end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    try:
        import sounddevice
    except OSError as error:
        return answer(
            error=f"the microphone needs PortAudio ({error}); install it with: sudo apt install libportaudio2"
        )
    except Exception as error:
        return answer(error=f"cannot start PortAudio: {error}")
    answer(devices=list(sounddevice.query_devices()), default=sounddevice.default.device[0])
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        stream = sounddevice.RawInputStream(dtype="float32", **settings)
        stream.start()
    except sounddevice.PortAudioError as error:
        return answer(error=str(error))
    answer()
    while True:
        block, overflowed = stream.read(settings["blocksize"])
        send(bytes([overflowed]) + bytes(block))


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(1)  # PortAudio's own clean-up can hang
