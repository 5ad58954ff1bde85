"""Models to start the fuzzers from: a few cases of every maker that the op tests have."""

import importlib
import inspect
import re
import tempfile
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from onnx_conformance import CACHE, cached_tolerances
from support import odd_models, onnx_cases, onnx_files, op_cases
from support.program import ROOT
from tflite_builder import Model

MAX_SIZE = 18000
LENT = np.ones(4096, "float32")  # so large that a rewritten model borrows it
MAKER_FILES = [
    "ops/test_linear*.py",
    "ops/test_movement.py",
    "ops/test_pointwise_*ary.py",
    "ops/test_sequence_*.py",
    "onnx/test_onnx_*.py",
]


def makers_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from makers_in(item)
    elif inspect.isfunction(value):
        parameters = inspect.signature(value).parameters.values()
        if [each.name for each in parameters if each.default is each.empty] == ["rng"]:
            yield value


def modules():
    for pattern in MAKER_FILES:
        for path in sorted((ROOT / "tests").glob(pattern)):
            if "faults" not in path.name:
                yield importlib.import_module(path.stem)


def cases(count):
    makers = {
        each.__name__ + each.__module__: each for m in modules() for each in makers_in(vars(m))
    }
    for number, maker in enumerate(makers.values()):
        for seed in range(count):
            yield maker(np.random.default_rng([number, seed]))


def with_defaults(model):
    """Only a field that is in the file can be changed in place."""
    builder = flatbuffers.Builder()
    builder.ForceDefaults(True)
    builder.Finish(model.table.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def whole_tflite_models():
    control = importlib.import_module("test_sequence_control")
    yield odd_models.bytes_with_outside_data(odd_models.everything())
    heavy = Model()
    operands = [heavy.main.input([1]), heavy.main.constant(LENT)]
    heavy.main.op("ADD", operands, [heavy.main.output(LENT.shape)], "AddOptions")
    hidden, spectrum = importlib.import_module("test_linear_hidden"), Model()
    hidden.add_spectrum(spectrum.main, (2, 3), (2, 4), "COMPLEX_ABS")
    with tempfile.TemporaryDirectory() as folder:
        yield hidden.pool_and_unpool(Path(folder), (1, 4, 4, 2), (2, 2)).read_bytes()
    for model in (
        heavy,
        spectrum,
        control.loop_model(2),
        control.branch_model(),
        control.accumulator_model(),
    ):
        yield with_defaults(model)


def whole_onnx_models():
    control = importlib.import_module("test_onnx_sequence_control")
    weights = np.float32([2, 3])
    calling = "g (float[2] x) => (float[2] y) { y = local.Scaled <factor = 2.0> (x) }"
    for text in (control.COMMON, control.CORNERS, control.COMPUTED_INDICES):
        yield onnx_files.parse(text).SerializeToString()
    yield onnx_files.parse(onnx_files.BRANCHING, w=weights).SerializeToString()
    heavy = "g (float[1] x) => (float[4096] y) { y = Add(x, w) }"
    yield onnx_files.parse(heavy, w=LENT).SerializeToString()
    yield onnx_files.parse(calling, onnx_files.SCALED).SerializeToString()
    outside = onnx_files.parse(onnx_files.BRANCHING, w=weights)
    onnx_files.store_outside(outside.graph.initializer[0], "./weights", offset=4, length=8)
    yield outside.SerializeToString()
    sparse = onnx_files.parse("g (float[2,2] x) => (float[2,2] y) { y = Add(x, w) }")
    parts = (
        onnx.numpy_helper.from_array(weights, "w"),
        onnx.numpy_helper.from_array(np.int64([1, 2])),
    )
    sparse.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 2]))
    yield sparse.SerializeToString()


def models_of_rare_names(others):
    """For the names in the reader's tables that no other seed has: the op, on plain operands."""
    used = b"".join(others)
    tables = "".join(path.read_text() for path in sorted((ROOT / "src/formats/onnx").rglob("*.c")))
    for domain, op in re.findall(r'^ +\{"(?:([\w.]+):)?([A-Z]\w+)", ', tables, re.MULTILINE):
        if f"\x22{len(op):c}{op}".encode() in used and not domain:
            continue
        for count in (1, 2, 3, 5):
            model = onnx_files.parse("g (float[1,2,2,4] x) => (float y) {}", w=LENT[:4])
            model.graph.node.add(op_type=op, domain=domain, input=[*"xwwww"[:count]], output=["y"])
            model.graph.output[0].ClearField("type")
            if domain:
                model.opset_import.add(domain=domain, version=1)
            yield model.SerializeToString()


def conformance_models():
    """ONNX's own cases, one of each form. Operands after the first become constants."""
    forms = {}
    for name in cached_tolerances(CACHE):
        model = onnx.load(CACHE / name / "model.onnx")
        while len(model.graph.input) > 1:
            port = model.graph.input.pop()
            tensor = onnx.load_tensor(CACHE / name / f"input_{len(model.graph.input)}.pb")
            tensor.name = port.name
            model.graph.initializer.append(tensor)
        form = [(n.op_type, len(n.input), [a.name for a in n.attribute]) for n in model.graph.node]
        if len(form) == 1 and model.ByteSize() <= MAX_SIZE:
            types = [port.type.tensor_type.elem_type for port in model.graph.output]
            forms.setdefault(str((form, types)), model.SerializeToString())
    return list(forms.values())


def make(is_thorough):
    """The files of both formats."""
    files = {"tflite": [*whole_tflite_models()], "onnx": [*whole_onnx_models()]}
    for case in cases(3 if is_thorough else 1):
        if isinstance(case, op_cases.Case):
            model = Model()
            case.add_to(model.main, {})
            files["tflite"].append(with_defaults(model))
        elif isinstance(case, onnx_cases.Case):
            files["onnx"].append(onnx_cases.Packed([case]).model.SerializeToString())
    if is_thorough:
        files["onnx"] += conformance_models()
        files["onnx"] += [*models_of_rare_names(files["onnx"])]
    return {name: [one for one in each if len(one) <= MAX_SIZE] for name, each in files.items()}
