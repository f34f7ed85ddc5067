#!/bin/sh
# Usage: venv.sh COMMAND...
# Runs a command in the Python environment of tests/python/requirements.txt, which is created on first use.
# It lives in the user's cache folder, where checkouts share it, and is brought up to date when the pins change.
set -eu

requirements=$(dirname "$0")/../tests/python/requirements.txt
python=${PYTHON:-python3}
key=$("$python" -c 'import platform; print(platform.python_version())')
venv=${XDG_CACHE_HOME:-$HOME/.cache}/dunnock-dev/venv-$key

if ! cmp -s "$requirements" "$venv/installed.txt"; then
    mkdir -p "$(dirname "$venv")"
    (
        flock 9
        ! cmp -s "$requirements" "$venv/installed.txt" || exit 0
        echo "Installing the Python test packages (about 7 GB) into $venv"
        "$python" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --no-compile --requirement "$requirements"
        cp "$requirements" "$venv/installed.txt"
    ) 9>"$venv.lock" >&2
fi

export VIRTUAL_ENV="$venv" PATH="$venv/bin:$PATH"
# The packages are compiled as they are first imported. Compiling PyTorch in every test process costs ten seconds.
unset PYTHONDONTWRITEBYTECODE
exec "$@"
