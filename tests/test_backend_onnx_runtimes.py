"""ONNX Runtime and OpenVINO, through both bindings."""

import shutil
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import runners
from support.program import PROGRAM, ROOT, corpus_model, diff, opblame, shared
from tflite_builder import Model

X = np.float32([[1 + 2**-12, -3, 5, 7]])
WEIGHTS = np.random.default_rng(0).normal(size=(4, 300)).astype(np.float32)

ORT = ["ort,via=c", "ort,via=python", "ort,lib={old}"]
OPENVINO = ["openvino,precision=fp32,via=c", "openvino,precision=fp32,via=python"]


@pytest.fixture
def backend(request):
    is_old = "{old}" in request.param
    return request.param.format(old=runners.old_ort_library() if is_old else "")


def on(backends):
    return pytest.mark.parametrize("backend", backends, indirect=True)


def port(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], f"to {output}", **attributes)


def save(folder, nodes, inputs, outputs, constants=None, **saving):
    stored = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("acme", 1)]
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, ir_version=8),
        folder / "model.onnx",
        **saving,
    )
    return folder / "model.onnx"


def product(folder, **saving):
    nodes = [node("MatMul", "x w", "sum"), node("Relu", "sum", "y")]
    ports = [port("x", shape=[1, 4])], [port("y", shape=[1, 300])]
    return save(folder, nodes, *ports, {"w": WEIGHTS}, **saving)


def check_product(result):
    np.testing.assert_allclose(result["runs"][0][0], np.maximum(X @ WEIGHTS, 0), atol=1e-5)


def same(actual, expected):
    return [(a.dtype, a.shape, a.tobytes()) for a in actual] == [
        (e.dtype, e.shape, e.tobytes()) for e in map(np.asarray, expected)
    ]


@on(ORT + OPENVINO)
def test_every_type_travels_in_any_shape(sessions, tmp_path, backend):
    types = ["bool", "float16", ml_dtypes.bfloat16, "float32", "float64"]
    types += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    nodes = [node("Transpose", f"x{i}", f"y{i}") for i in range(len(types))]
    inputs = [port(f"x{i}", dtype, ["rows", 3]) for i, dtype in enumerate(types)]
    outputs = [port(f"y{i}", dtype, [3, "rows"]) for i, dtype in enumerate(types)]
    nodes += [node("Neg", "scalar", "negated"), node("NonZero", "x3", "places")]
    inputs += [port("scalar", shape=[])]
    outputs += [port("negated", shape=[]), port("places", "int64", [2, "found"])]
    runs = [
        [
            *(np.arange(rows * 3).reshape(rows, 3).astype(t) for t in types),
            np.array(rows + 1, "float32"),
        ]
        for rows in (2, 0, 5)
    ]
    result = sessions.run(save(tmp_path, nodes, inputs, outputs), backend, runs)
    for (*arrays, scalar), actual in zip(runs, result["runs"], strict=True):
        assert same(actual, [*(a.T for a in arrays), -scalar, np.array(arrays[3].nonzero())])


def test_a_python_that_lacks_ml_dtypes_is_no_faulty_backend(sessions, tmp_path):
    (tmp_path / "ml_dtypes.py").write_text("raise ImportError('no ml_dtypes')")
    x = X.astype(ml_dtypes.bfloat16)
    ports = ([port(name, x.dtype, x.shape)] for name in "xy")
    model = save(tmp_path, [node("Identity", "x", "y")], *ports)
    result = sessions.attempt(model, "ort,via=python", [[x]], env={"PYTHONPATH": tmp_path})
    assert result["error"] == "missing" and "ml_dtypes" in result["message"]


@on(ORT + OPENVINO)
def test_outputs_keep_their_order_however_they_repeat(sessions, tmp_path, backend):
    count = 400
    nodes = [
        node("Identity", "x", "copy"),
        node("Identity", "y0", "again"),
        node("Add", "x c0", "twin"),
    ]
    nodes[:0] = [node("Add", f"x c{i}", f"y{i}") for i in range(count)]
    constants = {f"c{i}": np.array(i + 1, "float32") for i in range(count)}
    expected = {f"y{i}": X + (i + 1) for i in reversed(range(count))}
    expected |= {"x": X, "copy": X, "again": X + 1, "twin": X + 1, "c7": constants["c7"]}
    names = [*expected, "y3", "x"]
    inputs = [port("unused", "int32", [1]), port("x", shape=X.shape)]
    outputs = [port(name, shape=expected[name].shape) for name in names]
    model = save(tmp_path, nodes, inputs, outputs, constants)
    result = sessions.run(model, backend, [[np.int32([9]), X]])
    assert same(result["runs"][0], [expected[name] for name in names])


@on([*ORT, *OPENVINO, "ort-elsewhere", "openvino-elsewhere", "python-elsewhere"])
def test_sidecars_are_found_or_sent_and_nothing_is_left(sessions, tmp_path, backend):
    folder, scratch = tmp_path / "the model", tmp_path / "scratch"
    (folder / "weights").mkdir(parents=True)
    scratch.mkdir()
    model = product(folder, save_as_external_data=True, location="weights/all.bin")
    runner = PROGRAM.with_name("opblame-runner")
    ort = runners.wheel_library("onnxruntime", "capi/libonnxruntime.so*")
    openvino = runners.wheel_library("openvino", "libs/libopenvino_c.so*")
    backend = {
        "ort-elsewhere": f"exec:{runner} ort {ort}",
        "openvino-elsewhere": f"exec:{runner} openvino {openvino},INFERENCE_PRECISION_HINT=f32",
        "python-elsewhere": f"exec:{sys.executable} {runner.with_name('opblame_runner.py')} ort",
    }.get(backend, backend)
    before = sorted(folder.rglob("*"))
    check_product(sessions.run(model, backend, [[X]], env={"TMPDIR": scratch}))
    assert sorted(folder.rglob("*")) == before and not list(scratch.iterdir())


@on([ORT[0], OPENVINO[0]])
def test_a_model_in_a_download_cache_loads(sessions, tmp_path, backend):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    product(blobs, save_as_external_data=True, location="weights")
    for index, name in enumerate(["model.onnx", "weights"]):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / str(index)))
    check_product(sessions.run(snapshot / "model.onnx", backend, [[X]]))


@on([*ORT, *OPENVINO])
def test_an_op_that_the_runtime_lacks_is_unsupported(sessions, tmp_path, backend):
    ports = [port("x", shape=[1, 4])], [port("y", shape=[1, 4])]
    model = save(tmp_path, [node("Frobnicate", "x", "y", domain="acme")], *ports)
    result = sessions.attempt(model, backend, [[X]])
    assert result["error"] == "unsupported" and "Frobnicate" in result["message"]


@on(ORT)
def test_levels_and_session_options_change_the_kernels(sessions, backend):
    model = shared("corpus/onnx/mobilenet_v2_qdq.onnx")
    runs = [[np.zeros((1, 224, 224, 3), np.uint8)]]
    kernels = [
        sessions.run(model, backend + option, runs)["kernels"]
        for option in ("", ",opt=basic", ",session.disable_quant_qdq=1")
    ]
    assert [counts.get("QLinearConv", 0) for counts in kernels] == [36, 0, 0]


@on(ORT)
def test_nodes_are_placed_by_name(sessions, tmp_path, backend):
    result = sessions.run(product(tmp_path), f"{backend},opt=none", [[X]])
    assert result["placement"][:2] == [2, 0] and result["load_nanoseconds"] > 0
    assert sorted(result["placed"]) == [
        [0, "to sum", "MatMul", "CPUExecutionProvider", -1],
        [1, "to y", "Relu", "CPUExecutionProvider", -1],
    ]


@pytest.mark.parametrize("via", ["c", "python"])
@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        ("ort:cuda", "has no CUDAExecutionProvider"),
        ("ort:webgpu,plugin=/no/plugin.so", "the plugin does not load"),
        ("openvino:gpu.7,precision=fp32", "finds no GPU.7"),
        ("ort:azure", None),  # it is there, and takes no op
    ],
)
def test_an_accelerator_that_ran_nothing_says_why(sessions, tmp_path, via, wanted, reason):
    result = sessions.run(product(tmp_path), f"{wanted},via={via}", [[X]])
    check_product(result)
    assert (result["placement"][1], result["precision"]) == (0, None)
    assert reason in result["fallback"] if reason else result["fallback"] is None


@on(["ort:cuda", "ort:cuda,lib={old}"])
def test_a_provider_that_ran_nothing_is_a_fallback(tmp_path, backend):
    assert diff(product(tmp_path), backend)["verdict"] == "fallback"


@pytest.mark.parametrize("via", ["c", "python"])
@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_openvino_declares_the_precision_that_it_computes_in(sessions, tmp_path, device, via):
    result = sessions.run(product(tmp_path), f"openvino:{device},via={via}", [[X]])
    error = np.abs(result["runs"][0][0] - np.maximum(X @ WEIGHTS, 0)).max()
    assert (error > 1e-5) == (result["precision"] is not None)
    assert any(kernel.startswith("FullyConnected:") for kernel in result["kernels"])


@on(OPENVINO)
def test_openvino_refuses_an_unknown_property(sessions, tmp_path, backend):
    result = sessions.attempt(product(tmp_path), f"{backend},NUM_STRAEMS=1", [[X]])
    assert result["error"] == "missing" and "NUM_STRAEMS" in result["message"]


def test_the_documented_driver_needs_only_its_file(sessions, tmp_path):
    page = (ROOT / "docs" / "contributing.md").read_text().partition("## A backend")[2]
    (tmp_path / "opblame_driver_evaluator.py").write_text(
        page.split("```")[1].removeprefix("python")
    )
    runner = shutil.copy(ROOT / "runner" / "opblame_runner.py", tmp_path)
    backend = f"exec:{sys.executable} {runner} evaluator"
    check_product(sessions.run(product(tmp_path), backend, [[X]]))
    assert not list(tmp_path.glob("__pycache__"))
    (tmp_path / "onnx.py").write_text("raise ImportError('no onnx')")
    assert (
        "can't import the runtime: no onnx"
        in sessions.attempt(tmp_path / "model.onnx", backend, [[X]])["message"]
    )


def subtract_then_negate(folder, **naming):
    """The outputs are listed against the order of the ops."""
    model = Model()
    graph = model.main
    a, b = (graph.input(X.shape, **naming) for _ in range(2))
    negated, difference = (graph.output(X.shape, **naming) for _ in range(2))
    graph.op("SUB", [b, a], [difference], "SubOptions")
    graph.op("NEG", [difference], [negated])
    return model.save(folder / "model.tflite")


@on(OPENVINO)
def test_openvino_runs_tflite_in_the_graphs_order_and_in_new_shapes(sessions, tmp_path, backend):
    tall = np.tile(X, (3, 1))
    result = sessions.run(subtract_then_negate(tmp_path), backend, [[X, 2 * X], [tall, 2 * tall]])
    assert same(result["runs"][0] + result["runs"][1], [-X, X, -tall, tall])


def test_outputs_that_openvino_would_merge_are_refused(sessions, tmp_path):
    result = sessions.attempt(subtract_then_negate(tmp_path, name="same"), "openvino", [[X, X]])
    assert result["error"] == "unsupported" and "a name of its own" in result["message"]


@pytest.mark.parametrize(
    ("case", "backend", "cure"),
    [
        ("ort-qdq-conv-axis", "ort", "session.disable_quant_qdq=1"),
        ("ort-dq-propagation", "ort", "session.disable_quant_qdq=1"),
        ("openvino-int8-saturation", "openvino", "LP_TRANSFORMS_MODE=NO"),
    ],
)
def test_known_defects_show_and_their_cures_work(sessions, case, backend, cure):
    folder = shared(f"faults/{case}")
    inputs, actual, expected = (
        list(np.load(folder / f"{name}.npz").values()) for name in ("inputs", "actual", "expected")
    )
    without_vnni = dict.fromkeys(["ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA"], "AVX2")
    for spec, outputs in [(backend, actual), (f"{backend},{cure}", expected)]:
        result = sessions.run(next(folder.glob("model.*")), spec, [inputs], env=without_vnni)
        np.testing.assert_allclose(result["runs"][0][0], outputs[0], atol=1e-5)


def test_a_backend_names_the_format_that_it_takes(tmp_path):
    for model, wrong, right in [
        (product(tmp_path), "litert", "ort, openvino"),
        (corpus_model("hello_world_int8"), "ort", "litert, tflm, openvino"),
    ]:
        done = opblame("diff", model, "--on", wrong)
        assert done.returncode == 2 and right in done.stderr
