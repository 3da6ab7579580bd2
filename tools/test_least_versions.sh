#!/bin/sh
# Runs the quick tests on the least versions that pyproject.toml declares. tools/install.sh must have built the kernels.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/python - >"$scratch/least.txt" <<'PYTHON'
import tomllib

project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = project["optional-dependencies"]
print(*(one.replace(">=", "==") for one in project["dependencies"] + extras["serve"] + extras["train"]), sep="\n")
PYTHON
.venv/bin/python -m venv --without-pip "$scratch/venv"
.venv/bin/pip --python "$scratch/venv/bin/python" install -q --no-compile -r "$scratch/least.txt" \
    hypothesis pytest websocket-client

PYTHONPATH=$PWD RTASR_EXAMPLES=5 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 "$scratch/venv/bin/python" -m pytest -q \
    tests/audio/test_files.py tests/language/test_grammars.py tests/language/test_words.py tests/serve/test_vosk.py \
    tests/serve/test_wyoming.py tests/serve/test_home_assistant.py -k "not reconnects" "$@"
