#!/bin/sh
# Runs the tests on a copy whose kernels are built with ASan and UBSan. Run tools/test.sh first. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
git ls-files -z | xargs -0 cp -P --parents -t "$copy"
cd "$copy"

"$python" -m pip install -q Cython setuptools
export CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all" LDFLAGS="-fsanitize=address,undefined"
"$python" setup.py -q build_ext --inplace >/dev/null
LD_PRELOAD="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
    PYTHONPATH="$copy" PYTHONMALLOC=malloc "$python" -m pytest --capture=sys "$@"
