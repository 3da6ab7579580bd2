#!/bin/sh
# Installs Home Assistant's core into .venv-home-assistant, for tests/serve/test_real_home_assistant.py.
# It needs Python 3.14: python3.14 on the PATH, or else micromamba to fetch one.
set -eu
cd "$(dirname "$0")/.."
folder=$PWD/.venv-home-assistant
[ -e "$folder/installed" ] && exit

if command -v python3.14 >/dev/null; then
    python3.14 -m venv "$folder"
    "$folder/bin/pip" install -q uv
else
    micromamba create -y -q -p "$folder" -c conda-forge python=3.14 uv >/dev/null
fi
install() { "$folder/bin/uv" pip install -q --python "$folder/bin/python" "$@"; }
install homeassistant==2026.12.4

# It would install its integrations' libraries as it starts, which a test must not do.
"$folder/bin/python" - <<'PYTHON' | install -r -
import json
from importlib.resources import files

for name in ("assist_pipeline", "conversation", "ffmpeg", "hassio", "tts", "wyoming"):
    print(*json.loads((files("homeassistant") / "components" / name / "manifest.json").read_text())["requirements"], sep="\n")
PYTHON
touch "$folder/installed"
