#!/bin/sh
# Usage: venv.sh COMMAND...
# Runs a command in the Python environment of tests/python/requirements.txt, which is created on first use.
# It lives in the user's cache folder, so checkouts with the same pins share it.
set -eu

requirements=$(dirname "$0")/../tests/python/requirements.txt
python=${PYTHON:-python3}
key=$({ "$python" --version && grep '^[^#]' "$requirements"; } | sha256sum | cut -c1-12)
venv=${XDG_CACHE_HOME:-$HOME/.cache}/dunnock-dev/venv-$key

if [ ! -e "$venv/complete" ]; then
    mkdir -p "$(dirname "$venv")"
    (
        flock 9
        [ ! -e "$venv/complete" ] || exit 0
        echo "Installing the Python test packages (about 6 GB) into $venv"
        "$python" -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --no-compile --requirement "$requirements"
        touch "$venv/complete"
    ) 9>"$venv.lock" >&2
fi

export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
exec "$@"
