"""Defects of ONNX Runtime and OpenVINO, on those runtimes."""

import json

import pytest
from support import processor
from support.models import faults
from support.onnx_files import corpus_onnx
from support.program import QUICK_PROGRAM, assert_sound, diff, shared
from support.runners import old_ort_library

# The lowest level that shows each.
CASES = {
    "openvino-int64-product": None,
    "ort-dq-propagation": "basic",
    "ort-maxpool-same-dilated": "none",
    "ort-norm-pattern": "basic",
    "ort-qdq-conv-axis": "extended",
    "ort120-layernorm-nan": "none",
    "ort120-pad-maxpool": "basic",
}
SATURATING = {
    "openvino-int8-saturation": "LP_TRANSFORMS_MODE=NO",
    "ort-qconv-saturation": "opt=all,session.x64quantprecision=1",
}


def diff_case(name, *arguments, options="", is_old=None):
    folder = shared(f"faults/{name}")
    case = json.loads((folder / "case.json").read_text())
    if name.startswith("ort120") if is_old is None else is_old:
        options += f",lib={old_ort_library()}"
    inputs = ["-i", folder / "inputs.npz"]
    return case, diff(next(folder.glob("model.*")), case["backend"] + options, *inputs, *arguments)


def only_fault(case, report):
    assert faults(report) == [(case["op_indices"], case["cause"])]
    assert report["findings"][0]["confidence"] == "proven"
    assert [op["index"] for op in report["ops"] if op["status"] == "fault"] == case["op_indices"]
    return report["findings"][0]


def test_every_case_is_listed():
    names = {path.name for path in shared("faults").iterdir()}
    assert {name for name in names if name.startswith(("ort", "openvino"))} == {*CASES, *SATURATING}


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    finding = only_fault(*diff_case(name))
    assert finding.get("lowest_level") == CASES[name]
    if CASES[name] not in (None, "none"):
        assert_sound(diff_case(name, options="," + finding["cure"])[1])


@pytest.mark.parametrize("name", ["ort120-layernorm-nan", "ort120-pad-maxpool"])
def test_a_mended_defect_is_gone(name):
    assert_sound(diff_case(name, is_old=False)[1])


@pytest.mark.parametrize("name", SATURATING)
def test_saturation(name):
    assert only_fault(*diff_case(name, *processor.without_vnni()))["cure"] == SATURATING[name]
    if processor.HAS_VNNI:
        assert_sound(diff_case(name)[1])


def test_shufflenet_saturates_on_photos():
    model = corpus_onnx("shufflenet_v2_qoperator")
    photos = ["-i", shared("corpus/inputs/images"), "--samples", 2]
    photos += ["--mean", "123.675,116.28,103.53", "--scale", "0.017125,0.017507,0.017429"]
    report = diff(model, "ort", *photos, *processor.without_vnni(), program=QUICK_PROGRAM)
    found = [finding for finding in report["findings"] if finding["severity"] == "fault"]
    assert found
    assert {(each["op"], each["cause"], each["confidence"], each["cure"]) for each in found} == {
        ("QLinearConv", "saturation", "proven", "session.x64quantprecision=1")
    }
    if processor.HAS_VNNI:
        assert_sound(diff(model, "ort", *photos, program=QUICK_PROGRAM))
