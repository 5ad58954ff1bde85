"""Exposing and cutting real models leaves real runtimes' results as they were."""

import functools
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from support import model_files
from support.program import RUNTIMES, SHARED, corpus_model

NAMES = sorted(path.stem for path in (SHARED / "corpus/tflite").glob("*.tflite"))
RUNNABLE = [name for name in NAMES if "edgetpu" not in name] or ["hello_world_int8"]
RESIZED = {"dilated_dynshape_f32": [1, 21, 18, 3], "mlperf_ic_f32": [2, 32, 32, 3]}
TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
ONLY_ON = {"person_detect_int8": "tflm", "selfie_seg_fp16": "litert:xnnpack"}
RUN_ON_TFLM = ("ds_cnn", "dtln", "hello", "keyword", "micro", "mnist", "okay", "mlperf_ad")
RUN_ON_TFLM += ("mlperf_ic_int8", "mlperf_kws_int8")
QUICK_SIZE = 400_000  # plain loops take seconds for larger models


def listed(indices):
    return [] if indices is None else [int(index) for index in indices if index >= 0]


class Case:
    """A corpus model, inputs for it, and what depends on them."""

    def __init__(self, name):
        self.name, self.path = name, corpus_model(name)
        self.graph = graph = model_files.unpack(self.path).subgraphs[0]
        self.inputs = [
            model_files.random_values(RESIZED.get(name, tensor.shape), TYPE_NAMES[tensor.type])
            for tensor in (graph.tensors[index] for index in graph.inputs)
        ]
        self.handles = {i for i, t in enumerate(graph.tensors) if TYPE_NAMES[t.type] == "resource"}
        self.state = [index for index, tensor in enumerate(graph.tensors) if tensor.isVariable]
        self.varying = set(listed(graph.inputs))
        for op in graph.operators:
            if (self.varying | self.handles).intersection(listed(op.inputs)):
                self.varying.update(listed(op.outputs))
        self.inner = sorted(self.varying - {*graph.inputs, *graph.outputs})

    @functools.cached_property
    def shapes(self):
        if self.name in ONLY_ON:
            return [listed(tensor.shape) for tensor in self.graph.tensors]
        loaded = model_files.interpreter(self.path)
        model_files.invoke(loaded, self.inputs)
        shapes = {each["index"]: each["shape"].tolist() for each in loaded.get_tensor_details()}
        return [shapes.get(index) for index in range(len(self.graph.tensors))]

    def runtimes(self):
        if self.name in ONLY_ON:
            return [ONLY_ON[self.name]]
        if self.name.startswith(RUN_ON_TFLM):
            return RUNTIMES
        quick = self.path.stat().st_size < QUICK_SIZE and self.name != "basic_pitch_f32"
        return ["litert:cpu", "litert:xnnpack", *(["litert:ref"] if quick else [])]

    def exposed(self, tmp_path):
        path = tmp_path / "exposed.tflite"
        return model_files.rewrite(
            self.path, path, exposed=self.inner + self.state, shapes=self.shapes
        )

    def window(self, first, end):
        """A cut with those ops and the ones that make their weights."""
        ops = self.graph.operators
        nodes, needed = [], set()
        for index in reversed(range(end)):
            outputs = set(listed(ops[index].outputs))
            if index >= first or (outputs & needed) - self.varying:
                nodes.insert(0, index)
                needed.update(listed(ops[index].inputs))
        made = {tensor for index in nodes for tensor in listed(ops[index].outputs)}
        inputs = sorted((needed & self.varying) - made)
        return {"nodes": nodes, "inputs": inputs, "outputs": sorted(made & self.varying)}


@pytest.mark.parametrize("name", RUNNABLE)
def test_exposing_everything_changes_no_output(name, tmp_path):
    case = Case(name)
    exposed = case.exposed(tmp_path)
    for runtime in case.runtimes():
        expected = model_files.run(case.path, runtime, case.inputs)
        actual = model_files.run(exposed, runtime, case.inputs)
        assert len(actual) == len(expected) + len(case.inner) + len(case.state)
        model_files.assert_same(actual[: len(expected)], expected)


def ops_left_by_xnnpack(path, case):
    """The model's own ops that XNNPACK's partitions don't cover."""
    loaded = model_files.interpreter(path, "litert:xnnpack")
    model_files.invoke(loaded, case.inputs)
    ops = loaded._get_ops_details()
    maker = {index: op for op in ops if op["op_name"] != "DELEGATE" for index in op["outputs"]}
    covered = set()
    for partition in (op for op in ops if op["op_name"] == "DELEGATE"):
        pending = list(partition["outputs"])
        while pending:
            index = pending.pop()
            op = maker.get(index)
            if op and index not in partition["inputs"] and op["index"] not in covered:
                covered.add(op["index"])
                pending.extend(op["inputs"])
    # An op that only feeds a variable can't be traced back from a partition's outputs.
    needed, left = set(case.graph.outputs), set()
    for op in reversed(ops[: len(case.graph.operators)]):
        if needed.intersection(op["outputs"]):
            needed.update(op["inputs"])
            left.add(op["index"])
    return left - covered


@pytest.mark.parametrize("name", [name for name in RUNNABLE if name != "person_detect_int8"])
def test_exposing_keeps_what_xnnpack_runs(name, tmp_path):
    case = Case(name)
    exposed = case.exposed(tmp_path)
    assert ops_left_by_xnnpack(exposed, case) == ops_left_by_xnnpack(case.path, case)


@pytest.mark.parametrize("name", [name for name in RUNNABLE if name not in ONLY_ON])
def test_exposed_values_are_the_inner_tensors(name, tmp_path):
    case = Case(name)
    count = len(case.graph.outputs)
    read = {index for op in case.graph.operators for index in listed(op.inputs)}
    case.inner = [index for index in case.inner if index in read]  # WHILE drops unread results
    loaded = model_files.interpreter(case.path, experimental_preserve_all_tensors=True)
    model_files.invoke(loaded, case.inputs)
    expected = [loaded.get_tensor(index) for index in case.inner + case.state]
    unknown = model_files.rewrite(
        case.path,
        tmp_path / "unknown.tflite",
        exposed=case.inner + case.state,
        shapes=[None] * len(case.shapes),
    )
    for path in (case.exposed(tmp_path), unknown):
        model_files.assert_same(model_files.run(path, "litert:cpu", case.inputs)[count:], expected)


@pytest.mark.parametrize("name", [name for name in RUNNABLE if "resvar" not in name])
def test_cuts_compute_what_the_whole_model_does(name, tmp_path):
    case = Case(name)
    count = len(case.graph.operators)
    for runtime in (
        [ONLY_ON[name]] if name in ONLY_ON else {"litert:cpu", "tflm"} & {*case.runtimes()}
    ):
        outputs = model_files.run(case.exposed(tmp_path), runtime, case.inputs)
        values = dict(zip([*case.graph.outputs, *case.inner], outputs, strict=False))
        values.update(zip(case.graph.inputs, case.inputs, strict=True))
        for first in {0, count // 2, count - 1}:
            cut = case.window(first, min(first + 4, count))
            if not cut["outputs"]:
                continue
            path = model_files.rewrite(
                case.path, tmp_path / "cut.tflite", shapes=case.shapes, **cut
            )
            actual = model_files.run(path, runtime, [values[index] for index in cut["inputs"]])
            model_files.assert_same(actual, [values[index] for index in cut["outputs"]])


def test_a_cut_needs_no_memory_for_what_it_left_behind(tmp_path):
    case = Case("person_detect_int8")
    cut = case.window(len(case.graph.operators) - 1, len(case.graph.operators))
    path = model_files.rewrite(case.path, tmp_path / "cut.tflite", **cut)
    (scores,) = model_files.run(path, "tflm", [np.int8([[-100, 100]])], arena_size=16 << 10)
    assert scores[0, 1] > scores[0, 0]


@pytest.mark.parametrize("name", ["hello_world_int8", "micro_speech_int8", "basic_pitch_f32"])
def test_compiled_model_runs_rewritten_models(name, tmp_path):
    case = Case(name)
    exposed = case.exposed(tmp_path)
    expected, delegated = model_files.run_compiled(case.path, case.inputs)
    actual, still_delegated = model_files.run_compiled(exposed, case.inputs)
    model_files.assert_same(actual[: len(expected)], expected)
    inner = model_files.run(exposed, "litert:xnnpack", case.inputs)[len(expected) :]
    model_files.assert_same(actual[len(expected) :], [values.ravel() for values in inner])
    assert still_delegated == delegated


def test_compiled_model_runs_a_cut_without_the_state(tmp_path):
    case = Case("mnist_lstm_f32")
    cut = case.window(1, 4)
    path = model_files.rewrite(case.path, tmp_path / "cut.tflite", **cut)
    inputs = [model_files.random_values([1, 28, 20], "float32")]
    expected = model_files.run(path, "litert:xnnpack", inputs)
    actual, _ = model_files.run_compiled(path, inputs)
    assert sorted(map(bytes, actual)) == sorted(values.tobytes() for values in expected)


@pytest.mark.parametrize("name", ["ssd_mobilenet_v1_uint8", "mobilenet_v1_025_edgetpu"])
def test_metadata_and_its_label_files_survive(name, tmp_path):
    case = Case(name)
    path = model_files.rewrite(
        case.path, tmp_path / "new.tflite", exposed=listed(case.graph.inputs)
    )
    with zipfile.ZipFile(case.path) as old, zipfile.ZipFile(path) as new:
        assert old.namelist() == new.namelist() != []
        assert all(old.read(entry) == new.read(entry) for entry in old.namelist())
        # Python finds a moved archive by itself; other readers trust this position.
        assert int.from_bytes(path.read_bytes()[-6:-2], "little") == new.start_dir
    old, new = model_files.unpack(case.path), model_files.unpack(path)
    assert [entry.name for entry in new.metadata] == [b"TFLITE_METADATA"]
    stored = [model.buffers[model.metadata[0].buffer].data.tobytes() for model in (old, new)]
    assert stored[0] == stored[1]
