"""If, Loop, Scan and local functions, each judged as one op."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from support.onnx_cases import BACKENDS
from support.program import assert_sound, diff, shared

HEADER = '<ir_version: 10, opset_import: ["": 21, "local": 1]>'

COMMON = """
main (float[3,4] x, float[4,4] w, bool flag) => (float[3,4] a, float[3,4] b, float[5,3,4] c,
                                                 float[4] d, float[4,3] e) {
  a = If (flag) <
    then_branch = yes () => (float[3,4] p) { m = MatMul (x, w)  p = Tanh (m) },
    else_branch = no () => (float[3,4] q) { q = Neg (x) }>
  five = Constant <value = int64 {5}> ()
  b, c = Loop (five, flag, x) <body = trip (int64 i, bool go, float[3,4] s)
                                        => (bool more, float[3,4] next, float[3,4] row) {
    more = Identity (go)
    row = MatMul (s, w)
    next = Sigmoid (row)
  }>
  zeros = Constant <value = float[4] {0, 0, 0, 0}> ()
  d, e = Scan (zeros, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
                          body = step (float[4] sum, float[4] item) => (float[4] n, float[4] o) {
    n = Add (sum, item)
    o = Exp (n)
  }>
}
"""

CORNERS = """
main (float[3,4] x, float[4,4] w, bool flag) => (float[3,4] a, int64[?] b, float[?,3,4] c,
                                                 float[3,4] d, float[3,4] e, float[3,4] f) {
  a, b = Loop ("", flag, x) <body = trip (int64 i, bool go, float[3,4] s)
                                      => (bool more, float[3,4] next, int64 seen) {
    last = Constant <value = int64 {3}> ()
    more = Less (i, last)
    next = MatMul (s, w)
    seen = Identity (i)
  }>
  none = Constant <value = int64 {0}> ()
  c = Loop (none, flag) <body = never (int64 j, bool on) => (bool still, float[3,4] row) {
    still = Identity (on)
    row = Exp (x)
  }>
  d = Scan (x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [-1],
                scan_output_directions = [1], body = step (float[3] item) => (float[3] o) {
    o = Exp (item)
  }>
  e = local.limit <slope = 0.3> (x)
  top = Constant <value = float {0.5}> ()
  f = local.limit <slope = 0.3> (x, "", top)
}
<domain: "local", opset_import: ["": 21]>
limit <slope> (value, low, high) => (result) {
  leaky = LeakyRelu <alpha: float = @slope> (value)
  result = Clip (leaky, low, high)
}
"""

# Moved by one rounding, 8 / 2 would be cut to 3 or raised to 5.
COMPUTED_INDICES = """
main (float[8] x, bool flag) => (float[?] y) {
  y = If (flag) <else_branch = no () => (float[8] q) { q = Neg (x) },
                 then_branch = yes () => (float[?] p) {
    curve = Tanh (x)
    size = Shape (curve)
    real = Cast <to = 1> (size)
    two = Constant <value = float {2}> ()
    half = Div (real, two)
    place = Cast <to = 7> (half)
    p = Gather (curve, place)
  }>
}
"""


def save(text, folder, **inputs):
    onnx.save(onnx.parser.parse_model(HEADER + text), folder / "model.onnx")
    np.savez(folder / "inputs.npz", **inputs)
    return folder / "model.onnx"


def assert_runs_soundly(text, backend, folder):
    rng = np.random.default_rng(0)
    x, w = rng.normal(0, 1, (3, 4)).astype("f4"), rng.normal(0, 0.5, (4, 4)).astype("f4")
    model = save(text, folder, x=x, w=w, flag=True)
    assert_sound(diff(model, backend, "--ref", "oracle", "-i", folder / "inputs.npz"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_graphs_are_sound(backend, tmp_path):
    assert_runs_soundly(COMMON, backend, tmp_path)


def test_empty_loops_other_axes_and_absent_arguments(tmp_path):
    assert_runs_soundly(CORNERS, "ort,opt=none", tmp_path)


@pytest.mark.parametrize(("slip", "verdict"), [(2e-7, "rounding"), (1e-3, "fault")])
def test_a_computed_index_does_not_widen_the_bound(slip, verdict, tmp_path):
    x = np.linspace(-1, 1.5, 8, dtype="float32")
    y = np.tanh(x[4:5]) * np.float32(1 + slip)
    model = save(COMPUTED_INDICES, tmp_path, x=x, flag=True, y=y)
    assert diff(model, f"dump:{tmp_path / 'inputs.npz'}")["verdict"] == verdict


def constants_within(graph):
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield node.output[0], attribute.t
            yield from constants_within(attribute.g)


@pytest.mark.parametrize(("gain", "verdict"), [(1, "rounding"), (1.01, "fault")])
def test_an_error_deep_inside_a_branch_is_caught(gain, verdict, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    path = shared("corpus/onnx/silero_vad_if.onnx")
    model = onnx.load(path)
    for name, tensor in constants_within(model.graph):
        if name.endswith("encoder.1.reparam_conv.weight"):
            values = numpy_helper.to_array(tensor) * np.float32(gain)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    rng = np.random.default_rng(0)
    sound = 0.3 * np.sin(np.arange(576) / 12) + rng.normal(0, 0.05, (1, 576))
    tensors = {"input": sound.astype("f4"), "state": rng.normal(0, 0.3, (2, 1, 128)).astype("f4")}
    tensors["sr"] = np.array(16000)
    results = runtime.InferenceSession(model.SerializeToString()).run(None, tensors)
    tensors |= {o.name: result for o, result in zip(model.graph.output, results, strict=True)}
    np.savez(tmp_path / "dump.npz", **tensors)
    assert diff(path, f"dump:{tmp_path / 'dump.npz'}")["verdict"] == verdict
