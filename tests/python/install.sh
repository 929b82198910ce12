#!/usr/bin/env bash
# Makes FOLDER a virtual environment with the packages of requirements.txt, unless it is one already.
set -euo pipefail
requirements=$(dirname "$0")/requirements.txt
target=${1:?usage: install.sh FOLDER}

stamp=$({ python3 --version && cat "$requirements"; } | cksum)
if [ "$(cat "$target/stamp" 2>/dev/null)" = "$stamp" ]; then exit 0; fi

python3 -m venv "$target"
"$target/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile --requirement "$requirements"
echo "$stamp" >"$target/stamp"
