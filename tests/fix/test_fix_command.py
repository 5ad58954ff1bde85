"""`fix` on real defects: what it writes, what it keeps, and when it writes nothing."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import gpu, neighbours, processor
from support.model_files import run
from support.onnx_files import parse, run_ort, save, store_outside
from support.program import PROGRAM, assert_sound, corpus_model, diff, opblame, shared
from support.runners import negating_delegate, tampering
from tflite_builder import Model


def fix(model, on, new, *arguments, **how):
    before = model.read_bytes()
    done = opblame("fix", model, "--on", on, "-o", new, "--json", "-", *arguments, **how)
    assert done.returncode != 2, done.stderr
    report = json.loads(done.stdout)
    assert model.read_bytes() == before
    assert new.exists() == (done.returncode == 0) == (report["outcome"] == "fixed")
    return report


def kept(report):
    return [(each["rewrite"], each["op_indices"]) for each in report["attempts"] if each["kept"]]


def fix_case(name, folder, *arguments):
    case = shared(f"faults/{name}")
    backend = json.loads((case / "case.json").read_text())["backend"]
    [model] = case.glob("model.*")
    environment = gpu.environment() if "gpu" in backend else None
    inputs = ["-i", case / "inputs.npz"]
    return fix(model, backend, folder / model.name, *inputs, *arguments, env=environment)


@pytest.mark.parametrize(
    ("name", "rewrite"),
    [
        ("gpu-output-also-consumed", "copy-output"),
        ("tflm-relu6-rescale", "explicit-requantize"),
        ("xnnpack-transpose-matmul", "fusion-barrier"),
        ("ort-maxpool-same-dilated", "explicit-pad"),
    ],
)
def test_real_defects_are_fixed_bit_for_bit(name, rewrite, tmp_path):
    report = fix_case(name, tmp_path)
    assert [name for name, _ in kept(report)] == [rewrite]
    assert report["equivalence"]["identical"]
    assert report["equivalence"]["fresh_samples"] > 0


def test_micro_speech_stays_on_the_gpu(tmp_path):
    model, new = corpus_model("micro_speech_int8"), tmp_path / "new.tflite"
    report = fix(model, "litert:gpu", new, "--samples", 2, env=gpu.environment())
    assert kept(report) == [("explicit-reshape", [2])]
    assert report["after"]["delegated"] == report["after"]["nodes"]


def test_a_setting_is_tried_and_timed(tmp_path):
    report = fix_case("ort-dq-propagation", tmp_path)
    [setting] = [each for each in report["settings"] if each["cures"]]
    assert setting["option"] == "session.disable_quant_qdq=1"
    assert min(setting["latency_ms"], report["before"]["latency_ms"]) > 0


def normalisations(path, radii):
    """A chain of the op whose reference kernel is wrong, with a signature and metadata."""
    model = Model()
    graph, shape = model.main, [1, 2, 2, 48]
    value = graph.input(shape, name="image")
    for radius in radii:
        result = graph.output(shape, name=f"radius {radius}")
        options = {"radius": radius, "bias": 1.0, "alpha": 0.25, "beta": 0.75}
        op, table = "LOCAL_RESPONSE_NORMALIZATION", "LocalResponseNormalizationOptions"
        graph.op(op, [value], [result], table, **options)
        value = result
    ports = [schema.TensorMapT(), schema.TensorMapT()]
    for port, name, index in zip(ports, "xy", (0, value), strict=True):
        port.name, port.tensorIndex = name, index
    signature, note = schema.SignatureDefT(), schema.MetadataT()
    signature.signatureKey, signature.inputs, signature.outputs = "serve", ports[:1], ports[1:]
    note.name, note.buffer = "note", model.buffer(b"keep me")
    model.table.signatureDefs, model.table.metadata = [signature], [note]
    return model.save(path)


def test_like_findings_are_fixed_at_once_and_the_interface_is_kept(tmp_path):
    model, new = normalisations(tmp_path / "m.tflite", [3, 1, 2]), tmp_path / "new.tflite"
    report = fix(model, "litert:ref", new, "--samples", 2)
    assert kept(report) == [("decompose-response-norm", [0, 1, 2])]
    assert 0 < report["equivalence"]["max_abs_diff"] < 1e-5
    assert_sound(diff(new, "litert:ref", "--samples", 2, "--seed", 7))
    # The optimised kernel is right.
    kinds = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.BUILTIN_REF
    runtimes = [
        Interpreter(str(path), experimental_op_resolver_type=kind)
        for path, kind in zip((model, new), kinds, strict=True)
    ]
    x = np.random.default_rng(0).normal(size=(1, 2, 2, 48)).astype("float32")
    right, fixed = (each.get_signature_runner("serve")(x=x)["y"] for each in runtimes)
    np.testing.assert_allclose(fixed, right, rtol=1e-4)
    names = [[port["name"] for port in each.get_output_details()] for each in runtimes]
    assert names[0] == names[1]
    table = schema.ModelT.InitFromPackedBuf(new.read_bytes())
    assert bytes(table.buffers[table.metadata[0].buffer].data) == b"keep me"


def test_nothing_is_written_while_a_fault_is_left(tmp_path):
    model = normalisations(tmp_path / "m.tflite", [2, 20])
    report = fix(model, "litert:ref", tmp_path / "new.tflite", "--samples", 2)
    assert report["outcome"] == "not-fixed"
    assert "a fault is left at op 1" in report["summary"]
    assert kept(report) == [("decompose-response-norm", [0])]


def test_nothing_is_written_without_a_fault_or_without_time(tmp_path):
    model, new = normalisations(tmp_path / "m.tflite", [2]), tmp_path / "new.tflite"
    assert fix(model, "litert:cpu", new, "--samples", 2)["outcome"] == "not-needed"
    report = fix(model, "litert:ref", new, "--samples", 2, "--budget", 1e-6)
    assert (report["outcome"], report["out_of_time"]) == ("not-fixed", True)


def test_a_refused_op_is_replaced(tmp_path):
    model = Model()
    graph = model.main
    x = graph.input([1, 4, 8])
    inner, total, y = graph.tensor([1, 4, 8]), graph.tensor([1, 4, 8]), graph.output([1, 4, 8])
    graph.op("LOGISTIC", [x], [inner])
    graph.op("ADD_N", [inner, x, inner], [total])
    graph.op("LOGISTIC", [total], [y])
    path = model.save(tmp_path / "m.tflite")
    report = fix(path, "litert:xnnpack", tmp_path / "new.tflite", "--samples", 2)
    assert kept(report) == [("decompose-arithmetic", [1])]
    assert report["before"]["delegated"] < report["before"]["nodes"]
    assert report["after"]["delegated"] == report["after"]["nodes"]


def test_external_data_goes_along_and_nothing_is_overwritten(tmp_path):
    weights = np.random.default_rng(0).normal(size=(2, 2, 1, 1)).astype("float32")
    proto = parse(
        """g (float[N, 2, 6, 6] x) => (float[N, 2, 6, 6] y) {
            c = Conv(x, w)
            y = MaxPool <auto_pad = "SAME_UPPER", dilations = [2, 2], kernel_shape = [3, 3]> (c)
        }""",
        w=weights,
    )
    onnx.helper.set_model_props(proto, {"note": "keep me"})
    data = store_outside(proto.graph.initializer[0], "weights.bin")
    model = save(proto, tmp_path / "old")
    (model.parent / "weights.bin").write_bytes(data)
    (tmp_path / "weights.bin").write_bytes(b"someone else's")
    for taken in (model, model.parent / "weights.bin", tmp_path / "new.onnx", model.parent):
        assert opblame("fix", model, "--on", "ort", "-o", taken).returncode == 2
    assert (tmp_path / "weights.bin").read_bytes() == b"someone else's"
    assert (model.parent / "weights.bin").read_bytes() == data

    new = tmp_path / "new" / "model.onnx"
    new.parent.mkdir()
    new.symlink_to("/dev/full")
    done = opblame("fix", model, "--on", "ort,opt=none", "-o", new, "--samples", 1)
    assert (done.returncode, list(new.parent.iterdir())) == (2, [new]), done.stderr
    new.unlink()
    fix(model, "ort,opt=none", new, "--samples", 2)
    assert run_ort(new, [np.ones((3, 2, 6, 6), "float32")])[0].shape == (3, 2, 6, 6)
    assert onnx.load(new).metadata_props == proto.metadata_props


def test_a_strided_convolution_with_a_dynamic_batch_stays_on_the_gpu(tmp_path):
    model = Model()
    graph = model.main
    x = graph.input([1, 8, 8, 4], "int8", 0.05, shapeSignature=[-1, 8, 8, 4])
    y = graph.output([1, 4, 4, 4], "int8", 0.2, shapeSignature=[-1, 4, 4, 4])
    values = np.random.default_rng(0).integers(-127, 128, (4, 1, 1, 4))
    weights = graph.constant(values, "int8", scale=0.01)
    bias = graph.constant(np.zeros(4), "int32", scale=0.0005)
    graph.op("CONV_2D", [x, weights, bias], [y], "Conv2DOptions", 3, strideH=2, strideW=2)
    path, new = model.save(tmp_path / "m.tflite"), tmp_path / "new.tflite"
    report = fix(path, "litert:gpu", new, "--samples", 2, env=gpu.environment())
    assert kept(report) == [("explicit-stride", [0])]
    assert report["after"]["delegated"] == report["after"]["nodes"]


def test_ops_that_other_inputs_would_saturate_are_cured_too(tmp_path):
    product = "QLinearMatMul({}, one, zero, {}, one, none, step, zero)"
    model = parse(
        f"""g (uint8[4, 16] a, uint8[4, 16] b) => (uint8[4, 8] x, uint8[4, 8] y, uint8[4, 8] z) {{
            x = {product.format("a", "large")}
            y = {product.format("b", "large")}
            z = {product.format("a", "small")}
        }}""",
        large=np.random.default_rng(0).integers(90, 128, (16, 8)).astype("int8"),
        small=np.full((16, 8), 60, "int8"),
        one=np.float32(1),
        step=np.float32(2000),
        zero=np.uint8(0),
        none=np.int8(0),
    )
    loud = np.random.default_rng(1).integers(200, 256, (4, 16)).astype("uint8")
    np.savez(tmp_path / "inputs.npz", a=np.stack([loud, loud - 9]), b=np.stack([loud // 4] * 2))
    arguments = ["-i", tmp_path / "inputs.npz", *processor.without_vnni()]
    report = fix(save(model, tmp_path), "ort", tmp_path / "new.onnx", *arguments)
    assert [finding["op_index"] for finding in report["before"]["findings"]] == [0]
    assert kept(report) == [("unsigned-weights", [0, 1])]


def test_a_quantised_op_is_computed_in_float(tmp_path):
    model = Model()
    graph, shape = model.main, [1, 6, 6, 8]
    inputs = [graph.input(shape, "int8", 0.5) for _ in range(2)]
    graph.op("MUL", inputs, [graph.output(shape, "int8", 0.01, 30)], "MulOptions")  # it wraps
    report = fix(model.save(tmp_path / "m.tflite"), "litert:cpu", tmp_path / "new.tflite")
    assert kept(report) == [("compute-in-float", [0])]


def test_a_power_with_a_varying_exponent_is_fixed_on_the_gpu(tmp_path):
    model, random = Model(), np.random.default_rng(0)
    graph, shape = model.main, [1, 4, 4, 8]
    graph.op("POW", [graph.input(shape, name=name) for name in "xy"], [graph.output(shape)])
    x = random.uniform(0.5, 2, shape) * random.choice([-1, 1], shape)
    np.savez(tmp_path / "in.npz", x=x, y=random.integers(-3, 4, shape))
    path, new = model.save(tmp_path / "m.tflite"), tmp_path / "new.tflite"
    report = fix(path, "litert:gpu", new, "-i", tmp_path / "in.npz", env=gpu.environment())
    assert kept(report) == [("power-of-magnitude", [0])]
    assert report["after"]["delegated"] == report["after"]["nodes"]
    x, y = (
        np.resize(each, shape).astype("float32") for each in ([-2, -1, 0, 3], [-3, 0, 0.5, 2, 5])
    )
    with np.errstate(all="ignore"):
        expected = (x**y).clip(max=np.finfo("float32").max)  # as the reference's MUL does
    np.testing.assert_allclose(run(new, "litert:ref", [x, y])[0], expected, rtol=1e-6)


def negation(path, *later_ops):
    model = Model()
    graph, ops = model.main, ["TANH", "NEG", *later_ops]
    value = graph.input([4, 24], name="x")
    for index, op in enumerate(ops):
        result = (graph.tensor if index + 1 < len(ops) else graph.output)([4, 24])
        graph.op(op, [value], [result])
        value = result
    return model.save(path)


@pytest.mark.parametrize(
    ("later_ops", "option"),
    [(["LOGISTIC"], "op 1 on litert:xnnpack"), (["ABS", "NEG"] * 4, "all ops on litert:xnnpack")],
)
def test_what_no_rewrite_cures_is_left_on_the_cpu(tmp_path, later_ops, option):
    backend = f"litert:external,delegate={negating_delegate(tmp_path)},offset=1"
    model = negation(tmp_path / "m.tflite", *later_ops)
    report = fix(model, backend, tmp_path / "new.tflite", "--samples", 2)
    [setting] = report["settings"]
    assert (report["outcome"], setting["option"], setting["cures"]) == (
        "setting-only",
        option,
        True,
    )
    assert min(setting["latency_ms"], report["before"]["latency_ms"]) > 0


def test_onnx_runtime_is_told_to_leave_an_op_on_the_cpu(tmp_path):
    """Its WebGPU provider takes exponentials without subtracting the maximum."""
    text = """g (float[3, 12] x) => (float[3, 1] y) {
        [first] a = Mul(x, gain)  [total] r = ReduceLogSumExp(a, axes)  [last] y = Neg(r)
    }"""
    model = save(parse(text, gain=np.float32(300), axes=np.array([1])), tmp_path)
    backend = f"ort:webgpu,plugin={neighbours.module('onnxruntime_ep_webgpu').get_library_path()}"
    env = gpu.environment() | {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    [setting] = fix(model, backend, tmp_path / "new.onnx", "--samples", 2, env=env)["settings"]
    assert setting["option"] == "session.name_based_layer_assignment=cpu(total)"
    assert setting["cures"] and setting["latency_ms"] > 0


def spoil_on_positive_inputs(run):
    run.outputs[0] += (run.inputs[0] > 0).all()


def test_a_new_model_is_checked_on_the_inputs_that_showed_the_fault(tmp_path):
    """Bases are generated positive for POW, but not for what one rewrite makes of it."""
    model = Model()
    graph = model.main
    graph.op("POW", [graph.input([4, 24]), graph.input([4, 24])], [graph.output([4, 24])])
    backend = tampering(tmp_path / "runner", spoil_on_positive_inputs)
    report = fix(
        model.save(tmp_path / "m.tflite"), backend, tmp_path / "new.tflite", "--samples", 2
    )
    assert report["outcome"] == "not-fixed"
    assert "power-of-magnitude" in [each["rewrite"] for each in report["attempts"]]


def stall_on_a_candidate(run):
    import glob

    if glob.glob(SCRATCH + "/*/candidate.tflite"):  # noqa: F821
        time.sleep(600)
    run.outputs[0] += 1


def test_an_interrupt_leaves_nothing(tmp_path):
    scratch, model = tmp_path / "tmp", negation(tmp_path / "m.tflite")
    scratch.mkdir()
    backend = tampering(tmp_path / "runner", stall_on_a_candidate, SCRATCH=str(scratch))
    command = [PROGRAM, "fix", model, "--on", backend, "-o", tmp_path / "new.tflite"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        while not list(scratch.glob("*/candidate.tflite")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["m.tflite", "runner", "tmp"]
