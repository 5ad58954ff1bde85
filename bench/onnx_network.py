"""Reads, excerpts and runs ONNX models, with the onnx package and ONNX Runtime."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from bench import plan
from bench.network import ROOT, Network, Samples
from bench.onnx_ops import Reader
from bench.onnx_parts import constant_nodes, part_of, port_for
from bench.op import Op, Tensor, Values
from bench.ort_runner import Pipeline


class OnnxNetwork(Network):
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.model = onnx.load_from_string(content)
        graph = self.model.graph
        self.nodes, self.op_count = list(graph.node), len(graph.node)
        self.fixed = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self.ports = [port for port in graph.input if port.name not in self.fixed]
        self.made = [name for node in self.nodes for name in node.output if name]
        names = [*self.fixed, *(port.name for port in self.ports), *self.made]
        self.names, self.indices = names, {name: index for index, name in enumerate(names)}
        self.reading: dict[str, list[int]] = defaultdict(list)
        for index, node in enumerate(self.nodes):
            for name in node.input:
                self.reading[name].append(index)
        self.decoders = {
            self.indices[self.nodes[index].output[0]]: index for index in constant_nodes(self.model)
        }
        blanks = [
            np.zeros(
                [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim],
                onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type),
            )
            for port in self.ports
        ]
        (self.example,) = self.run([blanks])  # for every tensor's type and shape
        self.inputs = [self.tensor(port.name) for port in self.ports]
        self.outputs = [self.tensor(port.name) for port in graph.output]

    def tensor(self, name: str) -> Tensor:
        values = self.example[self.indices[name]]
        return Tensor(self.indices[name], name, values.dtype.name, list(values.shape), [], 0)

    @cached_property
    def reader(self) -> Reader:
        constants = self.fixed | {self.names[t]: self.example[t] for t in self.decoders}
        ends = {port.name for port in self.outputs}
        return Reader(self.model, self.tensor, constants, self.reading, ends)

    def single_output_ops(self) -> list[Op]:
        return self.reader.ops

    def readers(self, tensor: int) -> list[int]:
        """Through a node that dequantises it."""
        found = []
        for index in self.reading[self.names[tensor]]:
            output = self.nodes[index].output[0]
            found += self.reading[output] if output in self.reader.hidden else [index]
        return found

    def key(self, tensor: int) -> str:
        return str(self.names[tensor]).replace("/", "_")

    def is_dumped(self, tensor: int) -> bool:
        name = self.names[tensor]
        return not (name in self.fixed or tensor in self.decoders or name in self.reader.hidden)

    def excerpt(self, first: int, last: int) -> "OnnxNetwork":
        chosen = [n for n in range(first, last + 1) if n not in self.decoders.values()]
        part, inputs = part_of(self.model, chosen)
        shapes = [name for name in inputs if self.tensor(name).dtype == "int64"]
        for name in shapes:
            inputs.remove(name)
            values = self.example[self.indices[name]]
            part.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        read = {name for node in part.graph.node for name in node.input}
        outputs = [name for n in chosen for name in self.nodes[n].output if name not in read]
        for ports, names in ((part.graph.input, inputs), (part.graph.output, outputs)):
            ports.extend(port_for(name, self.example[self.indices[name]]) for name in names)
        return OnnxNetwork(part.SerializeToString())

    def values_at(self, first: int, ports: list[Tensor], samples: Samples) -> Samples:
        pipeline = Pipeline(self.model, [], [port.name for port in ports])
        return [pipeline.run(sample) for sample in samples]

    def run(
        self, samples: Samples, plan_path: Path | None = None, keeps_all: bool = True
    ) -> list[Values]:
        steps = plan.load(plan_path) if plan_path else []
        hidden = {name for step in steps for name in step.op.inner}
        wanted = [name for name in self.made if name not in hidden]
        wanted = wanted if keeps_all else [port.name for port in self.outputs]
        pipeline = Pipeline(self.model, steps, wanted)
        names = [*self.fixed, *(port.name for port in self.ports), *wanted]
        runs = ([*self.fixed.values(), *sample, *pipeline.run(sample)] for sample in samples)
        return [{self.indices[n]: a for n, a in zip(names, run, strict=True)} for run in runs]

    def backend(self, plan_path: Path) -> str:
        return f"exec:{ROOT / 'bench' / 'ort_runner.sh'},plan={plan_path}"
