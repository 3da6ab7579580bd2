#!/bin/sh
# Installs what the tests need, and runs them. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
tools/install.sh test
OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 exec .venv/bin/python -m pytest "$@"
