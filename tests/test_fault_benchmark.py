"""The quick part of the fault benchmark, and checks that the benchmark itself can be trusted."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from support.program import PROGRAM, ROOT, shared

from bench import evidence
from bench.cases import Fault
from bench.score import missed_targets, score_report
from bench.subjects import Subject

# Each build of the ONNX runner starts Python and ONNX Runtime, so only a few cases run live.
LIVE = """bias/dropped/0 saturation/pairs-in-int16/0 sound/plain/0 fusion/known-defect/0
    stale-output/frozen-after-first-run/0 crash/segfault-in-run/0"""
# A failing QDQ Add, whose first operand is dequantised 16 ops before it.
RESIDUAL = "--seed 23 backend-error/error-in-run/0"
# A frozen DEQUANTIZE beside the CPU's ops, off by less than 2 in real values but by 100 steps.
BORDER = "--seed 47 stale-output/frozen-after-first-run/0"


@pytest.mark.parametrize(
    "choice",
    ["tflite --quick", "onnx --quick --mode dump", f"tflite --mode live {BORDER}"]
    + [f"onnx --mode live {cases}" for cases in (LIVE, RESIDUAL)],
    ids=["tflite", "onnx dumps", "border", "onnx live", "residual block"],
)
def test_the_quick_part_meets_every_target(choice, tmp_path):
    shared(f"corpus/{choice.split()[0]}")
    command = [sys.executable, "-m", "bench", "--format", *choice.split()]
    command += ["--program", PROGRAM, "--folder", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    assert "Every target is met" in done.stdout


@pytest.mark.parametrize(
    ("model_format", "dtype"),
    [("tflite", "int16"), *itertools.product(["tflite", "onnx"], ["float32", "int8", "uint8"])],
)
def test_the_sound_kernels_agree_with_the_runtime(model_format, dtype):
    subject = Subject(f"zoo_{dtype}", format=model_format)
    assert sum(1 + len(op.company) for op in subject.ops) == subject.network.op_count
    for run in subject.baseline:
        for op in subject.ops:
            ours, theirs = evidence.sound_result(evidence.fed(op, run)), run[op.output.index]
            uses_table = dtype == "int16" and op.kind in ("SOFTMAX", "TANH", "LOGISTIC")
            allowed = (
                1e-5 * max(1, np.abs(theirs).max())
                if dtype == "float32"
                else 16
                if uses_table
                else 1
            )
            assert np.abs(ours.astype(float) - theirs).max() <= allowed, op.kind


def report(*findings, verdict="fault", builds=2):
    rows = [
        {"severity": "fault", "side": "target", "op_index": op, "cause": cause}
        | {"confidence": confidence, "also_fits": also_fits}
        for op, cause, confidence, *also_fits in findings
    ]
    ops = [{"index": index, "status": "exact"} for index in range(16)]
    return {"verdict": verdict, "summary": "", "findings": rows, "ops": ops, "builds": builds}


BIAS, CRASH, GARBAGE = ([Fault([3], [cause])] for cause in ("bias", "crash", "unknown"))
UNNAMED = "only 0.0% named"


@pytest.mark.parametrize(
    ("given", "faults", "missed"),
    [
        (report((3, "bias", "proven")), BIAS, []),
        (report((3, "scale", "likely")), BIAS, [UNNAMED]),
        (report((3, "scale", "proven", "bias")), BIAS, ["1 wrongly proven", UNNAMED]),
        (report((3, "scale", "proven")), GARBAGE, ["1 wrongly proven", UNNAMED]),
        (report((4, "bias", "likely")), BIAS, ["1 blaming a sound op", "1 not located", UNNAMED]),
        (report((3, "bias", "proven"), (4, "unknown", "unknown")), BIAS, ["1 blaming a sound op"]),
        (report((3, "crash", "proven"), builds=12), CRASH, []),
        (report((3, "crash", "proven"), builds=13), CRASH, ["1 with too many builds"]),
        (report(verdict="rounding"), [], []),
        (report(verdict="fallback"), [], ["1 without the right verdict"]),
    ],
)
def test_scoring(given, faults, missed):
    assert missed_targets(score_report(given, faults, decoders=set()).counts) == missed
