"""A wake word, an intent with a number in it, and asyncio."""

import asyncio
from pathlib import Path

import rtasr


async def main() -> None:
    grammar = rtasr.Grammar.load(Path(__file__).with_name("home.yaml"), lists={"name": ["kitchen light", "fan"]})
    recognizer = rtasr.Recognizer(grammar, wake="hey computer")
    print('Say "hey computer, set a timer for five minutes".')
    async for event in recognizer.listen_async():
        if event.kind == "final" and event.intent == "StartTimer":
            print(f"Ringing in {event.slots['minutes']} minutes.")
            asyncio.get_running_loop().call_later(60 * event.slots["minutes"], print, "Time is up.")


asyncio.run(main())
