"""Holds the oracle against real kernels, on many one-op cases packed into one model.

A *maker* turns a NumPy generator into a Case, so its name and a seed say which case failed:

    def relu(rng):
        x = random_operand(rng, random_shape(rng), "int8")
        return Case("RELU", [x], [like(x)], runtimes=LITERT)

    @pytest.mark.parametrize("runtime", RUNTIMES)
    def test_relu(runtime, tmp_path):
        check(seeded([relu], count=20), runtime, tmp_path)
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tflite_builder import Model

from support.program import RUNTIMES, assert_sound, diff, opblame

LITERT = [runtime for runtime in RUNTIMES if runtime.startswith("litert:")]


@dataclass
class Operand:
    """A tensor. Of an output only the shape and type count, except to judge_values."""

    values: np.ndarray
    scale: object = None  # a number, one per channel, or None
    zero_point: object = 0
    axis: int = 0
    is_constant: bool = False

    @property
    def shape(self):
        return self.values.shape

    @property
    def quant(self):
        return {"scale": self.scale, "zero_point": self.zero_point, "axis": self.axis}

    def reals(self):
        values = self.values.astype(np.float64)
        if self.scale is None:
            return values
        per_channel = np.ndim(self.scale) > 0
        shape = [-1 if per_channel and axis == self.axis else 1 for axis in range(values.ndim)]
        zero = np.broadcast_to(self.zero_point, np.shape(self.scale)).reshape(shape)
        return (values - zero) * np.reshape(self.scale, shape)


@dataclass
class Case:
    """One op. An input is an Operand, None if absent, or a function from the Graph to a tensor."""

    op: str
    inputs: Sequence
    outputs: Sequence[Operand]
    options: str | None = None  # the options table, as "AddOptions"
    fields: Mapping = field(default_factory=dict)  # its fields, and Graph.op's other keywords
    runtimes: Sequence[str] = tuple(RUNTIMES)  # these must run it: a refusal fails the test
    inexact: Mapping[str, str] = field(default_factory=dict)  # runtime: why it is not bit-exact
    name: str = ""

    def add_to(self, graph, feeds):
        inputs = [_add_input(graph, operand, feeds) for operand in self.inputs]
        outputs = [graph.output(out.shape, out.values.dtype, **out.quant) for out in self.outputs]
        graph.op(self.op, inputs, outputs, self.options, **self.fields)
        return outputs

    def describe(self):
        def show(operand):
            if not isinstance(operand, Operand):
                return str(operand)
            small = operand.is_constant and operand.values.size <= 12
            quant = "" if operand.scale is None else f" q({operand.scale}, {operand.zero_point})"
            return f"{operand.values.dtype}{list(operand.shape)}{quant}" + (
                f" = {operand.values.tolist()}" if small else ""
            )

        inputs, outputs = (", ".join(map(show, side)) for side in (self.inputs, self.outputs))
        return f"{self.name}: {self.op}({inputs}) -> {outputs} {dict(self.fields)}"


def _add_input(graph, operand, feeds):
    if not isinstance(operand, Operand):
        return operand and operand(graph)
    if operand.is_constant:
        return graph.constant(operand.values, **operand.quant)
    name = f"input{len(feeds)}"
    feeds[name] = operand.values
    return graph.input(operand.shape, operand.values.dtype, name=name, **operand.quant)


def seeded(makers, count, first_seed=0):
    """`count` cases from each maker. A case depends only on its maker's name and its seed."""
    cases = []
    for maker in makers:
        for seed in range(first_seed, first_seed + count):
            rng = np.random.default_rng([zlib.crc32(maker.__name__.encode()), seed])
            cases.append(replace(maker(rng), name=f"{maker.__name__}, seed {seed}"))
    return cases


def pack(cases, folder):
    """Writes a model whose op i is cases[i], and its inputs; returns both paths."""
    model, feeds = Model(), {}
    for case in cases:
        case.add_to(model.main, feeds)
    np.savez(folder / "inputs.npz", **feeds)
    return model.save(folder / "cases.tflite"), folder / "inputs.npz"


def runtime_name(backend):
    return backend.split(",")[0]


def judge(cases, backend, folder, *arguments):
    """The report of a runtime against its own profile. A refusal or a crash names its case."""
    model, inputs = pack(cases, folder)
    oracle = "oracle:" + runtime_name(backend).removeprefix("litert:")
    sides = ["--on", backend, "--ref", oracle]
    done = opblame("diff", model, *sides, "-i", inputs, "--json", "-", *arguments)
    report = json.loads(done.stdout) if done.returncode != 2 else None
    if report and any(op["status"] != "unchecked" for op in report["ops"]):
        return report
    reason = done.stderr or [finding["message"] for finding in report["findings"]]
    if len(cases) > 1:
        judge(cases[: len(cases) // 2], backend, folder, *arguments)
        judge(cases[len(cases) // 2 :], backend, folder, *arguments)
        raise AssertionError(f"{backend} runs both halves of the cases, but not all: {reason}")
    raise AssertionError(f"nothing was checked on {backend} in {cases[0].describe()}\n{reason}")


def judge_values(cases, folder):
    """The report on the values that the cases' outputs hold, as if a backend had given them."""
    model, tensors = Model(), {}
    for case in cases:
        for index, out in zip(case.add_to(model.main, tensors), case.outputs, strict=True):
            tensors[f"t{index}"] = out.values
    np.savez(folder / "dump.npz", **tensors)
    return diff(model.save(folder / "cases.tflite"), f"dump:{folder / 'dump.npz'}")


def check(cases, backend, folder):
    """Every case for this runtime is sound, and bit-exact if it has no float output.

    `backend` may carry options, as "litert:cpu,via=python". Returns (case, op's record) pairs.
    """
    runtime = runtime_name(backend)
    cases = [case for case in cases if runtime in case.runtimes]
    assert cases, f"no case runs on {runtime}"
    report = judge(cases, backend, folder)
    judged = list(zip(cases, report["ops"], strict=True))
    failures = []
    for case, op in judged:
        may_round = runtime in case.inexact or any(o.values.dtype.kind == "f" for o in case.outputs)
        if op["status"] == "exact" or (op["status"] == "rounding" and may_round):
            continue
        said = [f["message"] for f in report["findings"] if f.get("op_index") == op["index"]]
        failures.append(f"{case.describe()}\n    {op}\n    {said}")
    assert not failures, f"{len(failures)} of {len(cases)} on {backend}:\n" + "\n".join(failures)
    assert_sound(report)
    return judged


def pick(rng, choices):
    """One of `choices`, with its Python type intact."""
    return choices[rng.integers(len(choices))]


def random_shape(rng, min_rank=1, max_rank=4, max_dim=5):
    rank = rng.integers(min_rank, max_rank + 1)
    return tuple(rng.integers(1, max_dim + 1, rank).tolist())


def random_quant(rng, dtype):
    """A scale and zero point whose range is 0.5 to 32 wide; (None, 0) unless of 8 or 16 bits."""
    if np.dtype(dtype).name not in ("int8", "uint8", "int16"):
        return None, 0
    limits = np.iinfo(dtype)
    scale = float(np.float32(2 ** rng.uniform(-1, 5) / (limits.max - limits.min)))
    return scale, 0 if limits.bits == 16 else int(rng.integers(limits.min, limits.max + 1))


def random_values(rng, shape, dtype):
    """Floats of a few units; 8 and 16 bits over their whole range; wider integers within 1000."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(0, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if limits.bits <= 16 else (max(limits.min, -1000), 1000)
    return np.asarray(rng.integers(low, high + 1, shape), dtype)


def random_operand(rng, shape, dtype, is_constant=False):
    """Random values, quantised at random if the type is int8, uint8 or int16."""
    values = random_values(rng, shape, dtype)
    return Operand(values, *random_quant(rng, dtype), is_constant=is_constant)


def constant(values, dtype="int32", **quant):
    return Operand(np.asarray(values, dtype), is_constant=True, **quant)


def output(shape, dtype, scale=None, zero_point=0):
    return Operand(np.zeros(shape, dtype), scale, zero_point)


def like(operand, shape=None):
    """An output with an operand's type and quantisation."""
    shape = operand.shape if shape is None else shape
    return output(shape, operand.values.dtype, operand.scale, operand.zero_point)


def output_for(rng, reals, dtype):
    """An output whose range about covers `reals`, so that it is neither saturated nor flat."""
    if random_quant(rng, dtype)[0] is None:
        return output(np.shape(reals), dtype)
    limits = np.iinfo(dtype)
    low, high = np.min(reals, initial=0), np.max(reals, initial=0)
    width = 2 * max(-low, high) if limits.bits == 16 else high - low
    scale = float(np.float32((width or 1) * rng.uniform(0.9, 1.3) / (limits.max - limits.min)))
    zero = 0 if limits.bits == 16 else min(limits.min + round(-low / scale), limits.max)
    return output(np.shape(reals), dtype, scale, int(zero))
