#!/bin/sh
# usage: wheel.sh BUILD_FOLDER OUTPUT_FOLDER
# Packs a finished build, with every runner in it, as a wheel that carries its own libraries.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
built=$(cd "$1" && pwd)
PATH=$root/.venv/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation \
  --config-settings cmake.define.OPBLAME_BUILT="$built" --wheel-dir "$scratch" "$root"
python -m auditwheel repair --wheel-dir "$2" "$scratch"/*.whl
