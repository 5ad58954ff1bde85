"""Defects of today's runtimes, on those runtimes."""

import json

import numpy as np
import pytest
from support import gpu
from support.models import faults
from support.program import QUICK_PROGRAM, assert_sound, corpus_model, diff, shared
from tflite_builder import Model

CASES = """gpu-dead-op-segfault gpu-fc-implicit-flatten gpu-int8-conv-stride
    gpu-output-also-consumed gpu-pad-rank3 gpu-sum-fp16 npu-mirror-pad-mode ref-lrn-window
    tflm-relu6-rescale xnnpack-transpose-matmul"""


def diff_case(name, *arguments, on=None):
    folder = shared(f"faults/{name}")
    case = json.loads((folder / "case.json").read_text())
    backend = on or case["backend"]
    if "npu" in backend:
        gpu.require_npu()
    env = gpu.environment() if "gpu" in backend else None
    inputs = ["-i", folder / "inputs.npz"]
    return case, diff(folder / "model.tflite", backend, *inputs, *arguments, env=env)


@pytest.mark.parametrize("name", CASES.split())
def test_case(name):
    case, report = diff_case(name)
    assert faults(report) == [(case["op_indices"], case["cause"])]
    assert report["findings"][0]["confidence"] == "proven"
    assert report["findings"][0]["remedy"]


def test_the_reference_kernel_is_the_wrong_side():
    case, report = diff_case("ref-lrn-window", "--ref", "litert:ref", on="litert:cpu")
    assert faults(report) == [([2], case["cause"])]
    assert report["findings"][0]["side"] == "ref"


def test_a_frozen_output_names_its_reader():
    _, report = diff_case("gpu-output-also-consumed")
    assert report["ops"][report["findings"][0]["trigger_op_index"]]["op"] == "MUL"


def on_gpu(name, *arguments, precision="fp16"):
    backend = f"litert:gpu,precision={precision}"
    how = {"env": gpu.environment(), "program": QUICK_PROGRAM}
    return diff(corpus_model(name), backend, *arguments, **how)


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_micro_speech_on_the_gpu(precision):
    report = on_gpu("micro_speech_int8", "--samples", 4, precision=precision)
    assert faults(report) == [([2], "partial-sum")]


def test_mlperf_ic_on_the_gpu():
    report = on_gpu("mlperf_ic_int8", "--samples", 2)
    assert faults(report) == [([6], "window-geometry"), ([10], "window-geometry")]


@pytest.mark.parametrize(
    "name", ["hello_world_int8", "mlperf_ad_f32", "mlperf_ad_int8", "dtln1_f32"]
)
def test_sound_models_on_the_gpu(name):
    report = on_gpu(name, "--samples", 4)
    assert_sound(report)
    assert report["verdict"] == "rounding"


def test_a_cpu_op_behind_an_8_bit_gpu_op_is_not_blamed(tmp_path):
    random = np.random.default_rng(0)
    model = Model()
    graph = model.main
    weights = graph.constant(random.integers(-127, 128, (16, 1, 1, 16)), "int8", scale=0.004)
    operands = [graph.input([1, 16, 16, 16], "int8", 0.02), weights]
    operands.append(graph.constant(np.zeros(16), "int32", scale=0.02 * 0.004))
    inner = graph.tensor([1, 16, 16, 16], "int8", 0.037, 3)
    graph.op("CONV_2D", operands, [inner], "Conv2DOptions", strideW=1, strideH=1)
    rows = graph.constant([[0, row] for row in range(16)], "int32")
    graph.op("GATHER_ND", [inner, rows], [graph.output([16, 16, 16], "int8", 0.037, 3)])
    report = diff(model.save(tmp_path / "m.tflite"), "litert:gpu", env=gpu.environment())
    assert_sound(report)
    assert any("judged alone" in finding["message"] for finding in report["findings"])


def test_a_failed_compilation_is_traced():
    first = on_gpu("basic_pitch_f32", "--samples", 1)["findings"][0]
    assert (first["op_index"], first["op"], first["cause"]) == (172, "RESHAPE", "backend-error")


def test_weights_that_tflm_unpacks_wrongly_blame_the_unpacking(tmp_path):
    random = np.random.default_rng(0)
    model = Model()
    graph = model.main
    scales = random.uniform(0.002, 0.02, 16)
    stored = graph.constant(random.integers(-127, 128, (16, 16)), "int8", scale=scales)
    weights = graph.tensor([16, 16])
    graph.op("DEQUANTIZE", [stored], [weights])
    operands = [graph.input([1, 16]), weights, None]
    graph.op("FULLY_CONNECTED", operands, [graph.output([1, 16])], "FullyConnectedOptions")
    report = diff(model.save(tmp_path / "m.tflite"), "tflm", "--samples", 4)
    assert faults(report) == [([0], "per-channel-scale")]
