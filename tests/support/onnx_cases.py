"""Holds the oracle against real runtimes, on many one-op cases packed into one ONNX model.

A *maker* turns a NumPy generator into a Case; `seeded` and the random helpers are in op_cases:

    def tile(rng):
        x = random_values(rng, random_shape(rng), "float32")
        return Case("Tile", [x, constant([2] * x.ndim)])

    @pytest.mark.parametrize("backend", BACKENDS)
    def test_tile(backend, tmp_path):
        check(seeded([tile], count=20), backend, tmp_path)

A model has one opset, so each further opset among the cases costs a run.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.op_cases import runtime_name
from support.program import diff, opblame

BACKENDS = ["ort,opt=none", "openvino,precision=fp32"]
ORT = ("ort",)
OPSET = 21
IR_VERSION = 10


@dataclass
class Constant:
    """An initializer."""

    values: np.ndarray


def constant(values, dtype=None):
    """Python's integers become int64, and its floats float32."""
    array = np.asarray(values, dtype)
    is_plain_float = dtype is None and array.dtype == float and not hasattr(values, "dtype")
    return Constant(array.astype("float32") if is_plain_float else array)


@dataclass
class Quantized:
    """An input that reaches the op through DequantizeLinear, or a result's QuantizeLinear."""

    scale: object
    zero_point: np.ndarray  # its type is the stored one
    values: object = None  # an input's: an array or a Constant
    axis: int = 1


@dataclass
class Case:
    """One op. An input is an array (fed), a Constant, a Quantized, or None if it is left out."""

    op: str  # "Conv", or with its domain: "com.microsoft:Gelu"
    inputs: Sequence
    attributes: Mapping = field(default_factory=dict)  # None leaves one out
    outputs: int = 1
    opset: int = OPSET
    runtimes: Sequence[str] = ("ort", "openvino")  # these must run it: a refusal fails the test
    inexact: Mapping[str, str] = field(default_factory=dict)  # runtime: why it is not bit-exact
    quantized: Quantized | None = None  # of the first output
    output_types: Sequence = ()  # NumPy's; for ops whose types onnx can't infer
    name: str = ""

    def describe(self):
        inputs = ", ".join(map(_show, self.inputs))
        result = f" -> {_show(self.quantized)}" if self.quantized else ""
        return f"{self.name}: {self.op}-{self.opset}({inputs}){result} {dict(self.attributes)}"


def _show(operand):
    if isinstance(operand, Quantized):
        return f"{_show(operand.values)} q({operand.scale}, {operand.zero_point})"
    if isinstance(operand, Constant):
        values = operand.values
        return _show(values) + (f" = {values.tolist()}" if values.size <= 12 else " constant")
    return "None" if operand is None else f"{operand.dtype}{list(operand.shape)}"


def _type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Packed:
    """A model of cases that share an opset. Case i is node `indices[i]`, and gives `results[i]`."""

    def __init__(self, cases):
        self.nodes, self.constants, self.feeds = [], [], {}
        self.indices, self.results, self.outputs = [], [], []
        for case in cases:
            self._add_case(case)
        inputs = [
            helper.make_tensor_value_info(name, _type_code(values.dtype), values.shape)
            for name, values in self.feeds.items()
        ]
        graph = helper.make_graph(self.nodes, "cases", inputs, self.outputs, self.constants)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [helper.make_opsetid("", cases[0].opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        inferred = onnx.shape_inference.infer_shapes(self.model).graph.output
        for output, known in zip(self.model.graph.output, inferred, strict=True):
            if known.type.tensor_type.elem_type:
                output.type.tensor_type.elem_type = known.type.tensor_type.elem_type

    def _add_node(self, op, inputs, count=1, **attributes):
        domain, _, op_type = op.rpartition(":")
        name = f"node{len(self.nodes)}"
        outputs = [f"{name}_{i}" for i in range(count)]
        self.nodes.append(
            helper.make_node(op_type, inputs, outputs, name, domain=domain or None, **attributes)
        )
        return outputs

    def _add_conversion(self, op, source, quantized):
        parameters = [constant(quantized.scale, "float32"), constant(quantized.zero_point)]
        axis = quantized.axis if np.ndim(quantized.scale) else None
        return self._add_node(op, [source, *map(self._add_input, parameters)], axis=axis)[0]

    def _add_input(self, operand):
        if operand is None:
            return ""
        if isinstance(operand, Quantized):
            stored = self._add_input(operand.values)
            return self._add_conversion("DequantizeLinear", stored, operand)
        if isinstance(operand, Constant):
            name = f"constant{len(self.constants)}"
            self.constants.append(numpy_helper.from_array(operand.values, name))
            return name
        name = f"input{len(self.feeds)}"
        self.feeds[name] = np.asarray(operand)
        return name

    def _add_case(self, case):
        inputs = [self._add_input(operand) for operand in case.inputs]
        self.indices.append(len(self.nodes))
        results = self._add_node(case.op, inputs, case.outputs, **case.attributes)
        if case.quantized:
            results[0] = self._add_conversion("QuantizeLinear", results[0], case.quantized)
        self.results.append(results)
        for i, name in enumerate(results):
            self.outputs.append(helper.make_empty_tensor_value_info(name))
            if i < len(case.output_types):
                self.outputs[-1].type.tensor_type.elem_type = _type_code(case.output_types[i])

    def save(self, folder):
        """The model's path, then the arguments that feed it."""
        onnx.save(self.model, folder / "cases.onnx")
        np.savez(folder / "inputs.npz", **self.feeds)
        return [folder / "cases.onnx", *(["-i", folder / "inputs.npz"] if self.feeds else [])]

    def records(self, report):
        """Each case's op in a report, with the messages of its findings as "said"."""
        ops = {op["index"]: op for op in report["ops"]}
        findings = report["findings"]
        return [
            {**ops[i], "said": [f["message"] for f in findings if f.get("op_index") == i]}
            for i in self.indices
        ]


def _by_opset(cases, judge_group):
    records = {}
    for opset in sorted({case.opset for case in cases}):
        places = [i for i, case in enumerate(cases) if case.opset == opset]
        records.update(zip(places, judge_group([cases[i] for i in places]), strict=True))
    return [records[i] for i in range(len(cases))]


def _judge_group(cases, backend, folder, arguments):
    packed = Packed(cases)
    oracle = "oracle:ort" if runtime_name(backend) == "ort" else "oracle"
    sides = ["--on", backend, "--ref", oracle]
    done = opblame("diff", *packed.save(folder), *sides, "--json", "-", *arguments)
    report = json.loads(done.stdout) if done.returncode != 2 else None
    if report and any(op["status"] != "unchecked" for op in report["ops"]):
        outputs = zip(packed.results, packed.records(report), strict=True)
        types = {o.name: o.type.tensor_type.elem_type for o in packed.model.graph.output}
        return [
            {**record, "is_integer": all(_is_integer(types[name]) for name in names)}
            for names, record in outputs
        ]
    reason = done.stderr or [finding["message"] for finding in report["findings"]]
    if len(cases) > 1:
        _judge_group(cases[: len(cases) // 2], backend, folder, arguments)
        _judge_group(cases[len(cases) // 2 :], backend, folder, arguments)
        raise AssertionError(f"{backend} runs both halves of the cases, but not all: {reason}")
    raise AssertionError(f"nothing was checked on {backend} in {cases[0].describe()}\n{reason}")


def _is_integer(code):
    return code != 0 and helper.tensor_dtype_to_np_dtype(code).kind in "biu"


def judge(cases, backend, folder, *arguments):
    """Each case's record on a backend: `ort` against its profile, others against the definition.

    A refusal or a crash names its case.
    """
    return _by_opset(cases, lambda group: _judge_group(group, backend, folder, arguments))


def judge_values(cases, values, folder):
    """Each case's record if a backend had given `values`: per case, a list of its outputs."""
    given = {id(case): arrays for case, arrays in zip(cases, values, strict=True)}

    def judge_group(group):
        packed = Packed(group)
        tensors = dict(packed.feeds)
        for case, names in zip(group, packed.results, strict=True):
            tensors.update(zip(names, given[id(case)], strict=True))
        np.savez(folder / "dump.npz", **tensors)
        return packed.records(diff(packed.save(folder)[0], f"dump:{folder / 'dump.npz'}"))

    return _by_opset(cases, judge_group)


def check(cases, backend, folder):
    """Every case for this runtime is sound; on `ort` it is bit-exact if it has no float output.

    `backend` may carry options, as "ort,opt=none". Returns (case, op's record) pairs.
    """
    runtime = runtime_name(backend)
    cases = [case for case in cases if runtime in case.runtimes]
    assert cases, f"no case runs on {runtime}"
    judged = list(zip(cases, judge(cases, backend, folder), strict=True))
    failures = []
    for case, op in judged:
        may_round = runtime != "ort" or runtime in case.inexact or not op["is_integer"]
        if op["status"] != "exact" and not (op["status"] == "rounding" and may_round):
            failures.append(f"{case.describe()}\n    {op}")
    assert not failures, f"{len(failures)} of {len(cases)} on {backend}:\n" + "\n".join(failures)
    return judged
