"""Every seed, and a fixed series of mutations, through each fuzz target."""

import re

import pytest
from fuzzing import TARGETS, fuzz, write_seeds
from support.program import PROGRAM, missing

PROGRAMS = PROGRAM.parent / "fuzz"
RUNS = {
    "log": 1000,
    "protocol": 150,
    "array": 2000,
    "trace": 500,
    "dump": 500,
    "tflite": 2000,
    "onnx": 2000,
}


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    if not PROGRAMS.is_dir():
        missing("the fuzz targets need a build with sanitizers, and libclang-rt")
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder, is_thorough=False)
    return folder


def test_the_makers_are_found(seeds):
    assert len(list((seeds / "tflite").iterdir())) > 300
    assert len(list((seeds / "onnx").iterdir())) > 250


@pytest.mark.parametrize("target", TARGETS)
def test_a_seeded_run(seeds, tmp_path, target):
    # Values seen in comparisons are filed by address, which would make each run another.
    options = ["-seed=1", f"-runs={RUNS[target]}", "-use_cmp=0", "-use_memmem=0", "-reload=0"]
    options += ["-keep_seed=1", "-entropic=0"]
    done = fuzz(PROGRAMS, target, seeds, tmp_path, *options, capture_output=True)
    said = done.stderr.decode(errors="replace")
    assert done.returncode == 0, said[-6000:]
    assert int(re.search(r"Done (\d+) runs", said)[1]) >= RUNS[target]
