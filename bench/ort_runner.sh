#!/bin/sh
PYTHONPATH="$(dirname "$0")/.." OPENBLAS_NUM_THREADS=1 exec "${OPBLAME_PYTHON:-python3}" -m bench.ort_runner
