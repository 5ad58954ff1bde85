"""An `exec:` runner: ONNX Runtime, except for the ops of a plan."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import importlib
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench import plan
from bench.behaviours import DriverError
from bench.network import ROOT
from bench.onnx_parts import Model, messages, part_of, port_for, values_of
from bench.op import Array
from bench.plugin import Session


def unshare_constants(graph: Any) -> None:
    """With x64quantprecision, ONNX Runtime fails on weights that share a zero point."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for place, node in enumerate(graph.node):
        for position, name in enumerate(node.input):
            if node.op_type == "DequantizeLinear" and name in constants:
                copy = graph.initializer.add()
                copy.CopyFrom(constants[name])
                copy.name = node.input[position] = f"{name}/{place}/{position}"


def make_weights_unsigned(graph: Any) -> None:
    """Without VNNI, products of u8 by s8 saturate. x64quantprecision prevents that, but it is an
    optimisation, and so is off for a dump."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for place, node in enumerate(graph.node):
        if node.op_type not in ("QLinearConv", "QLinearMatMul"):
            continue
        input_zero, weights = (values_of(constants[node.input[n]]) for n in (2, 3))
        if (input_zero.dtype, weights.dtype) != ("uint8", "int8"):
            continue
        for position in (3, 5):  # the weights and their zero point
            values = values_of(constants[node.input[position]])
            node.input[position] += f"/{place}/{position}"
            graph.initializer.add(
                name=node.input[position],
                dims=values.shape,
                data_type=messages.TensorProto.UINT8,
                raw_data=(values.view("uint8") ^ 128).tobytes(),
            )


class Stretch:
    """Neighbouring nodes that ONNX Runtime runs as one model."""

    def __init__(self, part: Model, inputs: list[str], optimizes: bool) -> None:
        self.part, self.inputs, self.optimizes = part, inputs, optimizes
        self.outputs: list[str] = []
        self.session: Any = None

    def run(self, values: dict[str, Array]) -> None:
        if not self.session:
            self.part.graph.input.extend(port_for(name, values[name]) for name in self.inputs)
            self.part.graph.output.extend(
                messages.ValueInfoProto(name=name) for name in self.outputs
            )
            unshare_constants(self.part.graph)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            options.add_session_config_entry("session.x64quantprecision", "1")  # never saturate
            if not self.optimizes:
                options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(0)
                make_weights_unsigned(self.part.graph)
            self.session = onnxruntime.InferenceSession(self.part.SerializeToString(), options)
        results = self.session.run(self.outputs, {name: values[name] for name in self.inputs})
        values.update(zip(self.outputs, results, strict=True))


class Pipeline:
    """Ops are known by their output tensors, so they are found in cut and exposed models too."""

    def __init__(
        self,
        model: Model,
        steps: list[plan.Step],
        outputs: list[str],
        optimizes: bool = False,
    ) -> None:
        nodes = model.graph.node
        self.fixed = {t.name: values_of(t) for t in model.graph.initializer}
        self.inputs = [port.name for port in model.graph.input if port.name not in self.fixed]
        self.outputs = outputs
        self.making = {name: node for node in nodes for name in node.output}
        self.uses = Counter([*outputs, *(name for node in nodes for name in set(node.input))])
        self.steps = {step.op.output.name: step for step in map(self.find, steps) if step}
        self.names = {step.op.output.index: name for name, step in self.steps.items()}
        ports = {
            step.op.output.index: step.op.output.name
            for step in steps
            if step.op.output.name in outputs
        }
        self.swaps = {
            step.op.output.name: ports[step.swapped_with]
            for step in steps
            if step.swapped_with in ports
        }
        self.session = Session(list(self.steps.values()))
        for tensor in self.names:
            self.session.prepare(tensor, [0] * 8)

        # From the end backward, so that each stretch knows what later ones need of it.
        repeatable = [n for n, node in enumerate(nodes) if node.op_type == "DequantizeLinear"]
        repeatable = [n for n in repeatable if nodes[n].output[0] not in self.steps]
        self.stages: list[Stretch | plan.Step] = []
        needed, end = set(outputs), len(nodes)
        taken = [n for n, node in enumerate(nodes) if node.output[0] in self.steps]
        for start in [*reversed(taken), -1]:
            live, read = [], set(needed)
            for index in range(end - 1, start, -1):
                if read.intersection(nodes[index].output):
                    live.append(index)
                    read.update(nodes[index].input)
            if live:
                stretch = Stretch(*part_of(model, live, repeatable), optimizes)
                stretch.outputs = [name for n in live for name in nodes[n].output if name in needed]
                needed.update(stretch.inputs)
                self.stages.insert(0, stretch)
            if start >= 0:
                step, end = self.steps[nodes[start].output[0]], start
                needed.update(tensor.name for tensor in step.op.inputs)
                self.stages.insert(0, step)

    def find(self, step: plan.Step) -> plan.Step | None:
        """The step with the names that its inputs have here, if the model has its op. As in any
        runtime, a group is an integer op only while nobody looks inside."""
        if any(self.uses[name] != 1 for name in step.op.inner):
            return None
        names: dict[str, str] = {}
        wave = [step.op.output.name]
        for _ in range(len(step.op.inner) + 2):
            wave = [n for name in wave if name in self.making for n in self.making[name].input]
            names = {re.sub(r"^opblame_+\d+_", "", name): name for name in wave} | names
        if any(tensor.name not in names for tensor in step.op.inputs):
            return None
        inputs = [replace(tensor, name=names[tensor.name]) for tensor in step.op.inputs]
        return replace(step, op=replace(step.op, inputs=inputs))

    def is_apart(self, step: plan.Step) -> bool:
        between = self.names.get(step.fused_with, "")
        is_fused = step.op.inputs[0].name == between and self.uses[between] == 1
        return step.fused_with != plan.NO_TENSOR and not is_fused

    def run(self, inputs: list[Array]) -> list[Array]:
        values = self.fixed | dict(zip(self.inputs, inputs, strict=True))
        for stage in self.stages:
            if isinstance(stage, Stretch):
                stage.run(values)
                continue
            result = self.session.compute(stage, lambda t: values[t.name], self.is_apart(stage))
            values[stage.op.output.name] = np.array(result, stage.op.output.dtype, order="C")
        return [values[self.swaps.get(name, name)] for name in self.outputs]


def main() -> None:
    sys.path.append(str(ROOT / "runner"))
    protocol = importlib.import_module("opblame_runner")

    class Driver:
        runtime, version = "faulty ONNX Runtime", onnxruntime.__version__

        def load(self, request: Any) -> list[Any]:
            model, steps = (
                messages.ModelProto.FromString(request.model),
                plan.load(Path(request.options["plan"])),
            )
            try:
                self.pipeline = Pipeline(model, steps, [p.name for p in model.graph.output], True)
            except DriverError as error:
                raise protocol.RunnerError("failed", "the driver can't prepare an op") from error
            return []

        def run(self, inputs: list[Array], _stopwatch: Any) -> list[Array]:
            return self.pipeline.run(inputs)

    protocol.serve(protocol.claim_stdout(), Driver)


if __name__ == "__main__":
    main()
