#!/bin/sh
# Installs rtasr into .venv, with the extras named (such as serve,train), and recognises the bundled example.
set -eu
cd "$(dirname "$0")/.."

if command -v apt-get >/dev/null; then
    missing=""
    for package in gcc libc6-dev python3-dev python3-venv libportaudio2 libsndfile1 ${RTASR_PACKAGES:-}; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
    done
    if [ -n "$missing" ]; then
        [ "$(id -u)" = 0 ] && as_root="env" || as_root="sudo"
        echo "installing$missing" >&2
        $as_root apt-get update -qq
        # shellcheck disable=SC2086
        $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
    fi
fi

[ -x .venv/bin/pip ] || python3 -m venv .venv
echo "building rtasr: a minute on a PC, much longer on a Raspberry Pi" >&2
.venv/bin/pip install -q -e ".${1:+[$1]}"
.venv/bin/rtasr decode models/example.flac --phrase "turn on the kitchen light" --phrase "turn off the kitchen light"
