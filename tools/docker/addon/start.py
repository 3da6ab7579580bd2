"""Starts the add-on: tells Home Assistant where to find it, and turns its options into a command line."""

import json
import os
import socket
import sys
import urllib.request
from pathlib import Path
from typing import Any

SUPERVISOR = "http://supervisor"
PORT = 10300


def command_line(options: dict[str, Any], custom_sentences: Path) -> list[str]:
    command = ["rtasr", "serve", f"--uri=tcp://0.0.0.0:{PORT}", f"--home-assistant={SUPERVISOR}/core"]
    command += [f"--wake={word}" for word in options["wake_words"]]
    command += [f"--{name}={options[name]}" for name in ("fallback", "threshold") if options.get(name, "") != ""]
    return command + [f"--grammar={custom_sentences}"] * any(custom_sentences.rglob("*.yaml"))


def announce(supervisor: str, token: str) -> None:
    message = {"service": "wyoming", "config": {"uri": f"tcp://{socket.gethostname()}:{PORT}"}}
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{supervisor}/discovery", json.dumps(message).encode(), headers)
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except OSError as error:
        print(f"discovery failed ({error}); add the Wyoming Protocol integration by hand", file=sys.stderr)


def main() -> None:
    token = os.environ["SUPERVISOR_TOKEN"]
    announce(SUPERVISOR, token)
    options = json.loads(Path("/data/options.json").read_text())
    command = command_line(options, Path("/homeassistant/custom_sentences/en"))
    os.execvpe(command[0], command, os.environ | {"RTASR_HA_TOKEN": token})


if __name__ == "__main__":
    main()
