"""The demo shows what it promises."""

import subprocess
import sys

import numpy as np
from demo_model import spirals
from support.data import first_outputs, read, saved
from support.program import ROOT, assert_sound, diff


def test_two_runtimes_disagree_on_the_trained_model_and_rounding_explains_it(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/demo_model.py", tmp_path], check=True)
    model = tmp_path / "spirals_int8.tflite"

    points, arms = spirals(np.random.default_rng(1), 100)
    predictions = first_outputs(model, read(model, "-i", saved(tmp_path / "new.npy", points)))
    assert np.mean([logits.argmax() for logits in predictions] == arms) > 0.9

    report = diff(model, "litert:xnnpack", "--ref", "tflm", "-i", tmp_path / "points.npy")
    assert_sound(report)
    assert report["verdict"] == "rounding"
    assert report["outputs"][0]["samples_differing"] >= 10
    causes = {(finding["cause"], finding["confidence"]) for finding in report["findings"]}
    assert causes == {("requant-rounding", "proven")}
