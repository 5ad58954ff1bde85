"""The benchmark's own instruments. Nothing here is timed."""

import sys

import pytest
from support.program import assert_sound, diff

from bench.speed import long_models
from bench.speed.measure import Invalid, measure, measure_success
from bench.speed.rows import Figure
from bench.speed.workplace import find_shortfall

# The parent drops its bytes before the child starts, so only a peak still shows them.
FAMILY = """
import subprocess, sys
bytes(1) * 60_000_000
subprocess.run(["dd", "if=/dev/zero", "of=/dev/null", "bs=30000000", "count=100", "status=none"])
print("done")
sys.exit(3)
"""


def test_a_process_is_measured_apart_from_its_children():
    cost = measure([sys.executable, "-c", FAMILY])
    assert (cost.status, cost.output) == (3, "done\n")
    assert 60e6 < cost.own_memory < 90e6
    assert 30e6 < cost.child_memory < 40e6
    assert cost.own_cpu < cost.cpu


def test_a_failed_peer_gives_no_figure():
    with pytest.raises(Invalid, match="no such model"):
        measure_success([sys.executable, "-c", "raise SystemExit('no such model')"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"verdict": "fault"}, "the verdict is fault"),
        ({"ops": [{"status": "exact"}, {"status": "unchecked"}]}, "1 of 2 ops are unchecked"),
        ({"samples": 24}, "24 of 25 samples were screened"),
        ({"samples_judged": 24}, "only 24 samples were judged"),
        ({}, None),
    ],
)
def test_a_run_that_checked_less_does_not_count(change, reason):
    report = {"verdict": "rounding", "ops": [{"status": "exact"}], "samples": 25}
    assert find_shortfall({**report, "samples_judged": 25, **change}, 25) == reason


def test_a_figure_on_its_bound():
    states = [Figure("", 2, bound, 2).is_met for bound in ("at least", "at most", "under")]
    assert states == [True, True, False]


@pytest.mark.parametrize(
    ("write", "on"), [(long_models.write_tflite, "litert:xnnpack"), (long_models.write_onnx, "ort")]
)
def test_a_model_of_thousands_of_ops_is_judged_whole(tmp_path, write, on):
    write(long_models.branching_steps(2500), tmp_path / "model")
    report = diff(tmp_path / "model", on, "--samples", 2)
    assert_sound(report)
    assert len(report["ops"]) == 2500
