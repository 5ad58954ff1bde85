"""Two sound runtimes disagree, and the report says why."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from support.models import WIDTH, all_tensors, dense_chain, faults
from support.program import assert_sound, corpus_model, diff, opblame, shared
from tflite_builder import Model
from tflite_micro.python.tflite_micro import runtime


def outputs_of_both(model, inputs):
    """XNNPACK's and TFLM's, without opblame."""
    desktop = Interpreter(str(model))
    desktop.allocate_tensors()
    micro = runtime.Interpreter.from_file(str(model))
    results = []
    for value in inputs:
        desktop.set_tensor(desktop.get_input_details()[0]["index"], value)
        desktop.invoke()
        micro.set_input(value, 0)
        micro.invoke()
        ours = desktop.get_tensor(desktop.get_output_details()[0]["index"])
        results.append((ours.ravel().astype(int), micro.get_output(0).ravel().astype(int)))
    return np.array(results).swapaxes(0, 1)


def test_hello_world_is_explained_byte_for_byte():
    report = diff(corpus_model("hello_world_int8"), "litert:xnnpack,via=c", "--ref", "tflm")
    assert (report["verdict"], report["samples"], report["builds"]) == ("rounding", 256, 2)
    assert report["outputs"][0]["samples_differing"] == 23
    assert report["outputs"][0]["max_abs_diff"] == 3
    assert [(f["op_index"], f["cause"], f["confidence"]) for f in report["findings"]] == [
        (index, "requant-rounding", "proven") for index in range(3)
    ]
    assert report["findings"][0]["rules"]["target"] == "float32"
    assert report["findings"][0]["rules"]["ref"].startswith("double-rounding")
    assert report["target"]["samples_reproduced"] == report["ref"]["samples_reproduced"] == 256
    assert "TFLITE_SINGLE_ROUNDING" in report["findings"][0]["remedy"]


def test_predicted_remedies_match_the_real_kernels():
    model = corpus_model("hello_world_int8")
    report = diff(model, "litert:xnnpack", "--ref", "tflm")
    predicted = {a["profile"]: a["samples_differing"] for a in report["alternatives"]}
    for kernels in ("cpu", "ref"):
        real = diff(model, f"litert:{kernels}", "--ref", "tflm")
        assert predicted[kernels] == real["samples_differing"]


def test_micro_speech_counts_and_flips_match_the_runtimes(tmp_path):
    model = corpus_model("micro_speech_int8")
    inputs = np.random.default_rng(1).integers(-128, 128, (600, 1, 1960), np.int8)
    np.save(tmp_path / "inputs.npy", inputs)
    report = diff(model, "litert:xnnpack", "--ref", "tflm", "-i", tmp_path / "inputs.npy")
    desktop, micro = outputs_of_both(model, inputs)
    assert report["samples_differing"] == (desktop != micro).any(axis=1).sum() > 0
    assert report["outputs"][0]["max_abs_diff"] == np.abs(desktop - micro).max()
    flipped = np.flatnonzero(desktop.argmax(axis=1) != micro.argmax(axis=1))
    assert [flip["sample"] for flip in report["flips"]] == flipped.tolist()
    assert report["samples_judged"] < 600
    assert report["target"]["samples_reproduced"] == report["ref"]["samples_reproduced"] == 600
    first = report["findings"][0]
    assert (first["op"], first["cause"]) == ("DEPTHWISE_CONV_2D", "requant-rounding")
    assert first["confidence"] == "proven"
    assert first["effect"]["samples_changed"] > 0
    assert all(op["target"]["rule"] and op["ref"]["rule"] for op in report["ops"])


def test_flips_name_their_samples_and_ops(tmp_path):
    arguments = ["diff", corpus_model("micro_speech_int8"), "--on", "oracle:xnnpack"]
    arguments += ["--ref", "oracle:tflm", "--samples", 2000, "--json", tmp_path / "report.json"]
    done = opblame(*arguments, "--max-flips", 0)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (done.returncode, report["verdict"]) == (1, "rounding")
    assert len(report["flips"]) == report["samples_flipped"] > 0
    flip = report["flips"][0]
    assert flip["target"]["class"] != flip["ref"]["class"]
    assert 0 <= flip["ref"]["lead"] <= 2 * report["outputs"][0]["max_abs_diff"]
    pushed = sum(finding["effect"]["push"] for finding in report["findings"])
    assert pushed == sum(f["ref"]["lead"] + f["target"]["lead"] for f in report["flips"])
    assert flip["label"] in done.stdout


def test_exit_status_of_rounding():
    arguments = ["diff", corpus_model("hello_world_int8"), "--on", "oracle:xnnpack"]
    assert opblame(*arguments, "--ref", "oracle:tflm").returncode == 0
    assert opblame(*arguments, "--ref", "oracle:tflm", "--exact").returncode == 1
    assert opblame(*arguments, "--ref", "oracle:xnnpack", "--exact").returncode == 0


def test_equal_float_runtimes_are_identical(tmp_path):
    report = diff(
        dense_chain(tmp_path / "m.tflite"), "litert:ref", "--ref", "litert:ref,via=python"
    )
    assert (report["verdict"], report["findings"]) == ("identical", [])


def test_float_causes(tmp_path):
    report = diff(dense_chain(tmp_path / "m.tflite"), "litert:xnnpack")
    assert {(f["op"], f["cause"]) for f in report["findings"]} == {
        ("FULLY_CONNECTED", "accumulation-order"),
        ("TANH", "approximation"),
    }


def test_dynamic_range_is_reduced_precision():
    report = diff(corpus_model("mlperf_kws_dynrange"), "litert:xnnpack", "--samples", 2)
    assert_sound(report)
    convolutions = [finding for finding in report["findings"] if finding["op"] == "CONV_2D"]
    assert [(f["cause"], f["confidence"]) for f in convolutions] == [
        ("reduced-precision", "proven")
    ] * 5


def test_quantize_ties(tmp_path):
    model = Model()
    graph = model.main
    graph.op("QUANTIZE", [graph.input([32])], [graph.output([32], "int8", 0.5)])
    np.save(tmp_path / "ties.npy", np.arange(32, dtype=np.float32) / 2 - 7.75)
    path = model.save(tmp_path / "m.tflite")
    report = diff(path, "litert:xnnpack", "--ref", "tflm", "-i", tmp_path / "ties.npy")
    assert [(f["cause"], f["confidence"]) for f in report["findings"]] == [
        ("quantize-rounding", "proven")
    ]


@pytest.mark.parametrize(("picked", "verdict"), [(3, "rounding"), (2, "fault")])
def test_another_maximum_is_a_tie(tmp_path, picked, verdict):
    model = Model()
    graph = model.main
    operands = [graph.input([4], name="x"), graph.constant(0, "int32")]
    graph.op(
        "ARG_MAX", operands, [graph.output([], "int32", name="y")], "ArgMaxOptions", outputType=2
    )
    np.savez(tmp_path / "dump.npz", x=np.float32([1, 5, 2, 5]), y=np.int32(picked))
    report = diff(model.save(tmp_path / "m.tflite"), f"dump:{tmp_path}/dump.npz")
    assert report["verdict"] == verdict
    assert (report["findings"][0]["cause"] == "selection-tie") == (verdict == "rounding")


@pytest.mark.parametrize("is_fp16", [True, False])
def test_fp16_is_granted_only_when_the_values_show_it(tmp_path, is_fp16):
    model = dense_chain(tmp_path / "m.tflite", layers=1)
    x = np.random.default_rng(0).normal(size=(1, WIDTH)).astype(np.float32)
    total = all_tensors(model, [x])["fc0"].astype(np.float16).astype(np.float32)
    if not is_fp16:  # as large an error, but no shorter format has these values
        total *= np.float32(1) + np.random.default_rng(1).uniform(1e-5, 1e-4, WIDTH).astype("f")
    np.savez(tmp_path / "dump.npz", x=x, fc0=total, act0=np.tanh(total))
    report = diff(model, f"dump:{tmp_path}/dump.npz")
    assert report["findings"][0]["cause"] == ("reduced-precision" if is_fp16 else "unknown")
    assert faults(report) == ([] if is_fp16 else [([0], "unknown")])


def test_arm_golden_output_is_reproduced(tmp_path):
    features = shared("corpus/inputs/features")
    model = corpus_model("ds_cnn_s_int16x8")
    names = json.loads(opblame("inspect", model, "--json", "-").stdout)["graphs"][0]
    tensors = {
        names["inputs"][0]["name"]: np.load(features / "ds_cnn_s_int16_input.npy"),
        names["outputs"][0]["name"]: np.load(features / "ds_cnn_s_int16_expected.npy"),
    }
    np.savez(tmp_path / "golden.npz", **tensors)
    assert_sound(diff(model, f"dump:{tmp_path}/golden.npz"))
