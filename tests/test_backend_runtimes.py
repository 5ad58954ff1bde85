"""The real runtimes, through each binding."""

import sys

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import runners
from support.program import corpus_model
from tflite_builder import Graph, Model

COMPILED, PYTHON, CLASSIC = (
    "CompiledModel from C",
    "Interpreter from Python",
    "TfLiteInterpreter from C",
)
X = np.float32([[1, -2, 3], [-4, 5, -6]])


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    return runners.negating_delegate(tmp_path_factory.mktemp("delegate"))


def choose(binding):
    if binding == CLASSIC:
        return f"lib={runners.classic_library()}"
    return "via=c" if binding == COMPILED else "via=python"


def as_bytes(runs):
    return [[(array.shape, array.tobytes()) for array in outputs] for outputs in runs]


def random_runs(path, count=3, shape=None):
    graph = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0]
    types = {
        getattr(schema.TensorType, n.upper()): n for n in ("float32", "int8", "uint8", "int16")
    }
    rng = np.random.default_rng(0)

    def draw(tensor):
        dtype, size = types[tensor.type], shape or tuple(tensor.shape)
        if dtype == "float32":
            return rng.random(size, np.float32)
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype)

    return [[draw(graph.tensors[index]) for index in graph.inputs] for _ in range(count)]


def sign(model, graph, key, inputs, outputs):
    def ports(named):
        return [schema.TensorMapT(name=name, tensorIndex=index) for name, index in named.items()]

    signature = schema.SignatureDefT(ports(inputs), ports(outputs), key, graph.index)
    model.table.signatureDefs = [*(model.table.signatureDefs or []), signature]


def negate_between_sums(path):
    """-(x + x) + x, which is -x."""
    model = Model()
    graph = model.main
    x, doubled, negated = graph.input(X.shape), graph.tensor(X.shape), graph.tensor(X.shape)
    graph.op("ADD", [x, x], [doubled], "AddOptions")
    graph.op("NEG", [doubled], [negated])
    graph.op("ADD", [negated, x], [graph.output(X.shape)], "AddOptions")
    return model.save(path / "negate.tflite")


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("mlperf_ic_int8", "ref"),
        ("mlperf_ic_f32", "cpu"),
        ("mlperf_kws_dynrange", "xnnpack"),
        ("ds_cnn_s_int16x8", "cpu"),
        ("okay_nabu_resvar_int8", "xnnpack"),
        ("dtln1_while_f32", "xnnpack"),
        ("ssd_mobilenet_v1_uint8", "xnnpack"),
        ("selfie_seg_fp16", "xnnpack"),
    ],
)
def test_c_and_python_give_the_same_bytes_and_placement(sessions, name, variant):
    model = corpus_model(name)
    runs = random_runs(model)
    c, python = (
        sessions.run(model, f"litert:{variant},via={via}", runs) for via in ("c", "python")
    )
    assert (c["binding"], python["binding"]) == (COMPILED, PYTHON)
    assert c["version"] == python["version"] != ""
    assert as_bytes(c["runs"]) == as_bytes(python["runs"])
    assert c["placement"] == python["placement"]
    assert (c["placement"][1] > 0) == (variant == "xnnpack")
    assert c["nanoseconds"] > 0 and python["nanoseconds"] > 0


def test_each_variant_runs_its_own_kernels(sessions):
    model = corpus_model("mlperf_ic_f32")
    runs = random_runs(model)
    results = [sessions.run(model, f"litert:{v},via=c", runs) for v in ("ref", "cpu", "xnnpack")]
    assert len({repr(as_bytes(result["runs"])) for result in results}) == 3


@pytest.mark.parametrize("variant", ["cpu", "xnnpack"])
def test_the_classic_library_agrees_on_an_integer_model(sessions, variant):
    model = corpus_model("mlperf_ad_int8")
    runs = random_runs(model)
    classic = sessions.run(model, f"litert:{variant},{choose(CLASSIC)}", runs, threads=2)
    assert (classic["binding"], classic["location"]) == (CLASSIC, str(runners.classic_library()))
    assert classic["placement"] == ([10, 10, 1] if variant == "xnnpack" else [10, 0, 0])
    assert as_bytes(classic["runs"]) == as_bytes(
        sessions.run(model, f"litert:{variant}", runs)["runs"]
    )


def test_the_classic_library_takes_unused_opcodes_and_has_no_reference_kernels(sessions, tmp_path):
    model = Model()
    model.opcode("TANH", 1)
    model.main.op("NEG", [model.main.input(X.shape)], [model.main.output(X.shape)])
    path = model.save(tmp_path / "unused.tflite")
    assert (sessions.run(path, f"litert:cpu,{choose(CLASSIC)}", [[X]])["runs"][0][0] == -X).all()
    result = sessions.attempt(path, f"litert:ref,{choose(CLASSIC)}", [[X]])
    assert result["error"] == "missing" and "no 'ref' kernels" in result["message"]


@pytest.mark.parametrize("binding", [COMPILED, PYTHON, CLASSIC])
@pytest.mark.parametrize("index", [0, 1])
def test_ports_are_in_the_graphs_order_whatever_the_signature(sessions, tmp_path, binding, index):
    model = Model()
    graphs = [model.main, Graph(model)]
    for graph, op in reversed(list(zip(graphs, ["SUB", "DIV"], strict=True))):
        a, b = (graph.input([1, 3], shapeSignature=[-1, 3]) for _ in range(2))
        combined, negated = (graph.output([1, 3], shapeSignature=[-1, 3]) for _ in range(2))
        graph.op(op, [a, b], [combined], op.title() + "Options")
        graph.op("NEG", [a], [negated])
        sign(model, graph, op, {"a": b, "z": a}, {"m": negated, "n": combined})
    path = model.save(tmp_path / "signatures.tflite")
    runs = [[X, np.full_like(X, 4)], [np.tile(X, (3, 1)), np.full((6, 3), 2, np.float32)]]
    result = sessions.run(path, f"litert:cpu,{choose(binding)}", runs, graph=index)
    expected = [[a / b if index else a - b, -a] for a, b in runs]
    assert as_bytes(result["runs"]) == as_bytes(expected)


@pytest.mark.parametrize("binding", [COMPILED, PYTHON, CLASSIC])
def test_an_output_may_get_its_size_during_the_run(sessions, tmp_path, binding):
    model = Model()
    graph = model.main
    mask, found = graph.input([4], "bool"), graph.tensor([1, 1], "int64", shapeSignature=[-1, 1])
    graph.op("WHERE", [mask], [found])
    graph.op("CAST", [found], [graph.output([1, 1], shapeSignature=[-1, 1])])
    masks = [np.array(bits, bool) for bits in ([0, 1, 1, 0], [1, 1, 1, 1], [0] * 4, [0, 0, 0, 1])]
    path = model.save(tmp_path / "where.tflite")
    result = sessions.run(path, f"litert:cpu,{choose(binding)}", [[mask] for mask in masks])
    assert as_bytes(result["runs"]) == as_bytes([[np.float32(np.argwhere(m))] for m in masks])


def test_an_output_that_compiled_model_never_writes_is_not_passed_on(sessions, tmp_path):
    model = Model()
    graph = model.main
    graph.op("WHERE", [graph.input([2], "bool")], [graph.tensor([2, 1], "int64")])
    size = graph.input([1], "int32")
    graph.op("FILL", [size, graph.constant(np.float32(3))], [graph.output([2])])
    path, runs = model.save(tmp_path / "fill.tflite"), [[np.ones(2, bool), np.int32([2])]]
    refused = sessions.attempt(path, "litert:cpu,via=c", runs)
    assert refused["error"] == "unsupported" and "via=python" in refused["hint"]
    assert sessions.run(path, "litert:cpu", runs)["runs"][0][0].tolist() == [3, 3]


def test_a_result_that_equals_the_mark_is_not_taken_for_unwritten(sessions, tmp_path):
    model = Model()
    model.main.op("CAST", [model.main.input([1])], [model.main.output([1], "uint8")])
    path = model.save(tmp_path / "mark.tflite")
    assert sessions.run(path, "litert:cpu,via=c", [[np.float32([0xA5])]])["runs"][0][0] == 0xA5


@pytest.mark.parametrize(
    ("name", "binding"),
    [("micro_speech_int8", COMPILED), ("mnist_lstm_int8", PYTHON), ("basic_pitch_f32", PYTHON)],
)
def test_the_binding_is_picked_without_a_wasted_build(sessions, name, binding):
    model = corpus_model(name)
    result = sessions.run(model, "litert", random_runs(model, 1))
    assert (result["binding"], result["builds"], result["note"]) == (binding, 1, None)


def test_a_refusal_at_the_first_run_passes_to_the_next_binding(sessions, tmp_path):
    # XNNPACK folds this DEQUANTIZE away, although its result is an output.
    model = Model()
    graph = model.main
    x, weights = graph.input([3]), graph.output([3])
    graph.op("DEQUANTIZE", [graph.constant(np.float16([1, 2, 3]))], [weights])
    graph.op("ADD", [x, weights], [graph.output([3])], "AddOptions")
    result = sessions.run(model.save(tmp_path / "folded.tflite"), "litert", [[X[0]]])
    assert (result["binding"], result["builds"]) == (PYTHON, 2)
    assert "unwritten" in result["note"]
    assert result["runs"][0][1].tolist() == [2, 0, 6]


def test_a_kernel_that_lists_the_types_it_supports_has_refused(sessions, tmp_path):
    model = Model()
    graph = model.main
    inputs = [graph.input([3]), graph.constant(np.int32([0]))]
    graph.op("ARG_MAX", inputs, [graph.output([], "int64")], "ArgMaxOptions", outputType=4)
    result = sessions.attempt(model.save(tmp_path / "argmax.tflite"), "tflm", [[X[0]]])
    assert result["error"] == "unsupported" and "INT64" in result["message"]


def test_an_earlier_sessions_binding_is_used_again(sessions, tmp_path):
    result = sessions.run(negate_between_sums(tmp_path), "litert", [[X]], binding=PYTHON)
    assert (result["binding"], result["builds"]) == (PYTHON, 1)


def test_a_new_shape_works_from_c_and_python_and_tflm_says_why_not(sessions):
    model = corpus_model("dilated_dynshape_f32")
    runs = random_runs(model, 2, (2, 12, 12, 3))
    c, python = (sessions.run(model, f"litert,via={via}", runs) for via in ("c", "python"))
    assert c["runs"][0][0].shape == (2, 12, 12, 16)
    assert as_bytes(c["runs"]) == as_bytes(python["runs"])
    micro = sessions.attempt(model, "tflm", runs)
    assert micro["error"] == "unsupported" and "can't resize" in micro["message"]


@pytest.mark.parametrize("backend", ["litert:ref", "tflm"])
def test_state_carries_over_from_run_to_run(sessions, backend):
    model = corpus_model("mnist_lstm_f32")
    first, second = as_bytes(sessions.run(model, backend, random_runs(model, 1) * 2)["runs"])
    assert first != second


def test_tflm_has_room_for_hundreds_of_outputs(sessions, tmp_path):
    model = Model()
    tensor = model.main.input([1 << 12])
    for _ in range(400):
        tensor, source = model.main.output([1 << 12]), tensor
        model.main.op("NEG", [source], [tensor])
    x = np.arange(1, 1 + (1 << 12), dtype=np.float32)
    result = sessions.run(model.save(tmp_path / "many.tflite"), "tflm", [[x]])
    assert as_bytes(result["runs"]) == as_bytes([[-x, x] * 200])


@pytest.mark.parametrize(
    ("name", "backend", "reason", "next_step"),
    [
        ("selfie_seg_fp16", "litert:ref", "Convolution2DTransposeBias", "litert:xnnpack"),
        ("mobilenet_v1_025_edgetpu", "litert", "edgetpu-custom-op", "delegate=LIB"),
        ("mnist_lstm_f32", "litert,via=c", "Variable tensors", "via=python"),
        ("mlperf_kws_dynrange", "tflm", "Hybrid models", "opblame backends"),
        ("dilated_dynshape_f32", "tflm", "FLOOR_MOD", "opblame inspect"),
    ],
)
def test_a_refusal_has_the_runtimes_reason(sessions, name, backend, reason, next_step):
    model = corpus_model(name)
    result = sessions.attempt(model, backend, random_runs(model, 1))
    assert result["error"] == "unsupported"
    assert reason in result["message"] and next_step in result["hint"]
    assert result["stderr"] == ""


def test_a_refusal_that_repeats_itself_is_told_once(sessions):
    model = corpus_model("person_detect_int8")
    result = sessions.attempt(model, "litert:cpu,via=python", random_runs(model, 1))
    assert result["message"].endswith("Was 3. Tensor 33 has invalid quantization parameters.")
    assert "\nTensor 84 has invalid" in result["log"]


@pytest.mark.parametrize("binding", [PYTHON, CLASSIC])
class TestExternalDelegate:
    @pytest.fixture
    def attempt(self, sessions, tmp_path, delegate, binding):
        def with_options(options, library=delegate):
            backend = f"litert:external,delegate={library},{choose(binding)}{options}"
            return sessions.attempt(negate_between_sums(tmp_path), backend, [[X]])

        return with_options

    def test_it_gets_its_options_and_its_share_is_counted(self, attempt, binding):
        result = attempt(",offset=10")
        assert (result["binding"], result["placement"]) == (binding, [3, 1, 1])
        assert (result["runs"][0][0] == 10 - X).all()

    def test_xnnpack_is_not_mistaken_for_it(self, attempt):
        result = attempt(",take=nothing,offset=10")
        assert result["placement"] == [3, 0, 0]
        assert (result["runs"][0][0] == -X).all()

    @pytest.mark.parametrize(("stored", "given", "taken"), [(2, 5, 0), (5, 2, 1)])
    def test_its_share_is_that_of_the_shapes_that_run(
        self, sessions, tmp_path, delegate, binding, stored, given, taken
    ):
        model = Model()
        x, y = (
            port([stored, 3], shapeSignature=[-1, 3])
            for port in (model.main.input, model.main.output)
        )
        model.main.op("NEG", [x], [y])
        backend = f"litert:external,delegate={delegate},{choose(binding)},take=small,offset=10"
        ones = np.ones((given, 3), np.float32)
        result = sessions.run(model.save(tmp_path / "open.tflite"), backend, [[ones]])
        assert (result["runs"][0][0] == 10 * taken - ones).all()
        assert result["placement"] == [1, taken, taken]

    def test_its_refusal_of_dynamic_tensors_is_told(self, sessions, delegate, binding):
        model = corpus_model("basic_pitch_f32")
        backend = f"litert:external,delegate={delegate},{choose(binding)}"
        result = sessions.attempt(model, backend, random_runs(model, 1))
        assert result["error"] == "unsupported" and "static-sized tensors" in result["message"]

    def test_its_crash_is_named(self, attempt):
        result = attempt(",take=crash")
        assert result["error"] == "crash"
        assert "SIGSEGV" in result["message"] and "while running" in result["message"]

    def test_one_that_does_not_start_is_missing(self, attempt, tmp_path):
        result = attempt(",colour=red")
        assert result["error"] == "missing" and "no such option" in result["message"]
        result = attempt("", tmp_path / "absent.so")
        assert result["error"] == "missing" and "absent.so" in result["message"]
        assert "delegate=" in result["hint"]


def test_a_litert_of_unknown_version_is_refused(sessions, tmp_path):
    source = tmp_path / "old.c"
    source.write_text("int LiteRtCreateCompiledModel(void) { return 0; }")
    library = runners.compile_library(source, tmp_path / "libLiteRt.so")
    result = sessions.attempt(negate_between_sums(tmp_path), f"litert,lib={library}", [[X]])
    assert result["error"] == "missing" and "can't identify the version" in result["message"]


def test_the_classic_library_is_found_on_the_loaders_path(sessions, tmp_path, delegate):
    env = {"LD_LIBRARY_PATH": runners.classic_library().parent}
    backend = f"litert:external,delegate={delegate}"
    assert (
        sessions.run(negate_between_sums(tmp_path), backend, [[X]], env=env)["binding"] == CLASSIC
    )


def test_a_python_outside_a_virtualenv_is_asked_for_its_packages(sessions, tmp_path):
    wrapper = tmp_path / "python"
    runners.script(wrapper, f'#!/bin/sh\necho started >>"$0.log"\nexec "{sys.executable}" "$@"\n')
    result = sessions.run(negate_between_sums(tmp_path), f"litert,python={wrapper}", [[X]])
    assert result["binding"] == COMPILED
    assert (tmp_path / "python.log").read_text() == "started\n"


def test_the_active_virtualenv_then_the_checkouts_is_the_default(tmp_path):
    sessions = runners.Sessions(tmp_path / "build")
    model = negate_between_sums(tmp_path)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "active").symlink_to(sys.prefix)
    for active, expected in [(tmp_path / "active", "active"), (None, ".venv")]:
        env = {"OPBLAME_PYTHON": None, "VIRTUAL_ENV": active}
        location = sessions.run(model, "litert", [[X]], env=env)["location"]
        assert location.startswith(str(tmp_path / expected))
