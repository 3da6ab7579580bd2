#!/bin/sh
# Makes a new folder that Home Assistant can build as a local add-on: tools/docker/make_addon.sh FOLDER
set -eu
mkdir "${1:?name a new folder}"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."

# Links become copies, since a network share would lose them.
sed -n 's/^!//p' tools/docker/Dockerfile.dockerignore |
    tar -c --dereference --hard-dereference --exclude='*.so' --exclude=__pycache__ -T - | tar -x -C "$out"
cp tools/docker/addon/config.yaml tools/docker/addon/start.py "$out"
cat tools/docker/Dockerfile - >"$out/Dockerfile" <<'ADDON'

# Only root can read the Supervisor's /data.
USER root
COPY start.py /start.py
ENTRYPOINT ["python3", "/start.py"]
ADDON
