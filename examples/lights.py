"""Prints each command that the microphone hears."""

import rtasr

recognizer = rtasr.Recognizer(["lights on", "lights off"])
print('Say "lights on" or "lights off".')
for event in recognizer.listen():
    if event.kind == "final":
        print(f"{event.text} ({event.confidence:.2f})")
